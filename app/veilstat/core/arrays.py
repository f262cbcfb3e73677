"""What algorithms on arrays share: short names, and a limit on threads."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Integers = NDArray[np.signedinteger[Any]]  # codes are kept in the least width that holds them
Flags = NDArray[np.bool_]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def on_one_thread(function: _Function) -> _Function:
    """For many small matrix products: BLAS's threads would mostly spin, waiting for each other.

    It reaches the libraries that are loaded when the function is defined.
    """
    return cast(_Function, ThreadpoolController().wrap(limits=1, user_api="blas")(function))
