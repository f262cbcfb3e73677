"""ETags and conditional requests (RFC 9110), so that one edit cannot silently undo another."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Header, Response

from veilstat.core.errors import VeilstatError


class PreconditionFailed(VeilstatError):
    status, code, title = 412, "precondition_failed", "It has changed since it was read"


@dataclass(frozen=True)
class Preconditions:
    if_match: str | None
    if_none_match: str | None

    def check(self, etag: str | None, subject: str) -> None:
        """Call in the transaction that writes. `etag` is None if the subject does not exist."""
        is_stale = self.if_match is not None and not _lists(self.if_match, etag)
        if is_stale or _lists(self.if_none_match or "", etag):
            raise PreconditionFailed(
                f"{subject} has changed since you read it, so nothing was saved. Load it again, "
                "and repeat your change."
            )


def send_etag(response: Response, etag: str | None) -> None:
    if etag is not None:
        # A budget's spending changes under one ETag, so no cache may rely on it.
        response.headers.update({"ETag": etag, "Cache-Control": "no-store"})


def _lists(header: str, etag: str | None) -> bool:
    # A proxy that compresses a reply marks its ETag as weak.
    tags = {tag.strip().removeprefix("W/") for tag in header.split(",")}
    return etag is not None and bool(tags & {"*", etag})


async def _preconditions(
    if_match: Annotated[
        str | None,
        Header(alias="If-Match", description="The `ETag` that you read. A stale one gets 412."),
    ] = None,
    if_none_match: Annotated[
        str | None,
        Header(alias="If-None-Match", description="`*` to create, and never to replace."),
    ] = None,
) -> Preconditions:
    return Preconditions(if_match, if_none_match)


PreconditionsDep = Annotated[Preconditions, Depends(_preconditions)]
