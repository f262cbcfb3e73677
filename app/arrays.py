"""Short names for the arrays that algorithms pass to each other."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Integers = NDArray[np.signedinteger[Any]]  # codes are kept in the least width that holds them
Flags = NDArray[np.bool_]
