"""When an untrusted caller may learn that a release has ended. Nothing here follows from rows."""

import math
import secrets

FIRST_STEP_SECONDS = 0.002
STEP_RATIO = 1.2
MAX_FLOOR_SECONDS = 60

_LIMIT_SPREAD = 1.25


def next_step(elapsed: float) -> float:
    """The first moment of the schedule that is not before `elapsed`, in seconds from the start."""
    steps = math.log(max(elapsed / FIRST_STEP_SECONDS, 1), STEP_RATIO)
    return FIRST_STEP_SECONDS * STEP_RATIO ** math.ceil(steps)


def randomised_limit(limit: float) -> float:
    """Up to a quarter more, drawn for each release, so that nobody can aim work at its edge.

    A unit that adds 0.1% to the work then changes the probability of a failure by 0.005 at most.
    """
    return limit * secrets.SystemRandom().uniform(1, _LIMIT_SPREAD)
