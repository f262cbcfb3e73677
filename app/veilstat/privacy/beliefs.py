"""What a budget means, by Bayes' rule."""

import math


def posterior_range(prior: float, epsilon: float) -> tuple[float, float]:
    """The lowest and highest belief that a person is in the data, after epsilon-DP answers.

    The answers are at most e^epsilon times likelier with the person than without, and the reverse,
    so they multiply the odds by no more than that.
    """
    if prior in (0, 1):
        return prior, prior
    log_odds = math.log(prior / (1 - prior))
    return _logistic(log_odds - epsilon), _logistic(log_odds + epsilon)


def _logistic(log_odds: float) -> float:
    return (1 + math.tanh(log_odds / 2)) / 2
