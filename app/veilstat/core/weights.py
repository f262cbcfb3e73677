"""What a column must hold to serve as sampling weights."""

import numpy as np

from veilstat.core.arrays import Floats
from veilstat.core.errors import InvalidRequest

_HEAVIEST = 1e12


def checked_weights(values: Floats, called: str) -> Floats:
    """`called` starts a sentence, as in "The weights in 'w'". A missing cell is NaN."""
    unusable = np.flatnonzero(~((values >= 0) & (values <= _HEAVIEST)))
    if len(unusable):
        raise InvalidRequest(
            f"{called} must be present and plausible, but in {len(unusable):,} of the rows they "
            f"are empty, negative or above {_HEAVIEST:g}, first in row {unusable[0]} (counted from "
            "0). Give every row the number of people that it stands for, or 0 to leave it out.",
            field="weight",
        )
    if not values.any():
        raise InvalidRequest(f"{called} are all 0. Name another column, or none.", field="weight")
    return values
