"""What a column must hold to serve as sampling weights."""

import numpy as np

from app.arrays import Floats
from app.errors import InvalidRequest

_HEAVIEST = 1e12


def checked_weights(values: Floats, called: str) -> Floats:
    """`called` starts a sentence, as in "The weights in 'w'". A missing cell is NaN."""
    if unusable := np.count_nonzero(~((values >= 0) & (values <= _HEAVIEST))):
        raise InvalidRequest(
            f"{called} must be present and plausible, but in {unusable:,} of the rows they are "
            f"empty, negative or above {_HEAVIEST:g}. Give every row the number of people that it "
            "stands for, or 0 to leave it out.",
            field="weight",
        )
    if not values.any():
        raise InvalidRequest(f"{called} are all 0. Name another column, or none.", field="weight")
    return values
