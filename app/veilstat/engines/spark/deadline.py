"""One time limit on all of a session's calls. Left alone, the client retries for an hour."""

import time
from collections.abc import Callable
from typing import Any

import grpc  # type: ignore[import-untyped]
from pyspark.errors import PySparkException
from pyspark.errors.exceptions.connect import SparkConnectGrpcException

_LATE = grpc.StatusCode.DEADLINE_EXCEEDED


class Deadline(
    grpc.UnaryUnaryClientInterceptor,  # type: ignore[misc]
    grpc.UnaryStreamClientInterceptor,  # type: ignore[misc]
    grpc.StreamUnaryClientInterceptor,  # type: ignore[misc]
):
    at = 0.0
    """On the monotonic clock."""

    def _limited(self, call: Callable[[Any, Any], Any], details: Any, request: Any) -> Any:
        seconds = self.at - time.monotonic()
        if seconds <= 0:  # as gRPC's own error, this would make the client open the stream again
            raise SparkConnectGrpcException("The time is up.", grpc_status_code=_LATE)
        return call(details._replace(timeout=seconds), request)

    intercept_unary_unary = intercept_unary_stream = intercept_stream_unary = _limited


def is_late(error: PySparkException) -> bool:
    return isinstance(error, SparkConnectGrpcException) and error.getGrpcStatusCode() is _LATE
