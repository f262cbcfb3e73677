"""What a release costs, and whether a budget covers it. Amounts are exact fractions."""

from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from enum import StrEnum, auto
from fractions import Fraction
from typing import Protocol

from veilstat.core.errors import InvalidRequest
from veilstat.privacy.noise import Mechanism
from veilstat.privacy.zcdp import epsilon_from_rho, rho_from_epsilon

ZERO = Fraction(0)
MAX_REQUEST_EPSILON = 100

_ADD_DELTA = (
    "The dataset's owner can set one, such as 1e-6, in the policy's budget and in each client's."
)
_NO_DELTA = {
    Mechanism.GAUSSIAN: (
        f"Releases with Gaussian noise need a delta, and this budget has none. {_ADD_DELTA}"
    ),
    Mechanism.LAPLACE: (
        "Groups that the policy does not declare need a delta, and this budget has none. "
        f"{_ADD_DELTA} Or list the groups, with WHERE column IN (...)."
    ),
}


class Accounting(StrEnum):
    BASIC = auto()
    ZCDP = auto()


@dataclass(frozen=True)
class Budget:
    epsilon: Fraction
    delta: Fraction


@dataclass(frozen=True)
class Cost:
    """A release is both (epsilon, delta)-DP and selection_delta-approximately rho-zCDP."""

    epsilon: Fraction = ZERO
    delta: Fraction = ZERO
    rho: Fraction = ZERO
    selection_delta: Fraction = ZERO

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.epsilon + other.epsilon,
            self.delta + other.delta,
            self.rho + other.rho,
            self.selection_delta + other.selection_delta,
        )


@dataclass(frozen=True)
class RequestedBudget:
    """What a caller is willing to spend: an epsilon or a rho, and perhaps a delta."""

    mechanism: Mechanism
    epsilon: Fraction | None = None
    delta: Fraction = ZERO
    rho: Fraction | None = None


class Accountant(Protocol):
    """Both accountants stay valid when each cost depends on earlier answers."""

    def price(self, requested: RequestedBudget, *, selects_keys: bool) -> Cost: ...

    def covers(self, total: Cost) -> bool: ...

    def spent(self, total: Cost) -> Budget: ...


@dataclass(frozen=True)
class BasicAccountant:
    """Sums epsilon and delta."""

    budget: Budget

    def price(self, requested: RequestedBudget, *, selects_keys: bool) -> Cost:
        if requested.epsilon is None:
            raise InvalidRequest(
                "Only a dataset with zcdp accounting takes rho. Give epsilon.", field="rho"
            )
        if requested.mechanism is Mechanism.LAPLACE and not selects_keys:
            return _laplace(requested.epsilon, ZERO)
        if not (requested.delta or self.budget.delta):
            raise InvalidRequest(_NO_DELTA[requested.mechanism], field="delta")
        delta = requested.delta or _default_delta(
            self.budget, requested.epsilon / self.budget.epsilon
        )
        if requested.mechanism is Mechanism.LAPLACE:
            return _laplace(requested.epsilon, delta)
        selection_delta = delta / 2 if selects_keys else ZERO
        rho = _rho(requested.epsilon, delta - selection_delta)
        return Cost(requested.epsilon, delta, rho, selection_delta)

    def covers(self, total: Cost) -> bool:
        return total.epsilon <= self.budget.epsilon and total.delta <= self.budget.delta

    def spent(self, total: Cost) -> Budget:
        return Budget(total.epsilon, total.delta)


@dataclass(frozen=True)
class ZcdpAccountant:
    """Sums rho. Half of the budget's delta converts that sum; the other half pays for selection."""

    budget: Budget

    @property
    def rho_limit(self) -> Fraction:
        return _rho(self.budget.epsilon, self.budget.delta / 2)

    def price(self, requested: RequestedBudget, *, selects_keys: bool) -> Cost:
        if requested.rho is not None:
            rho, conversion_delta, offered = requested.rho, self.budget.delta / 2, requested.delta
            epsilon = _epsilon(rho, conversion_delta)
            if epsilon > MAX_REQUEST_EPSILON:
                raise InvalidRequest(
                    f"That rho is an epsilon of over {MAX_REQUEST_EPSILON}. Lower it.", field="rho"
                )
        else:
            alone = BasicAccountant(self.budget).price(requested, selects_keys=selects_keys)
            epsilon, rho = alone.epsilon, alone.rho
            conversion_delta = alone.delta - alone.selection_delta
            offered = alone.selection_delta if requested.delta else ZERO
        selection_delta = ZERO
        if selects_keys:
            # In step with rho, so that neither runs out long before the other.
            selection_delta = offered or _default_delta(self.budget, rho / self.rho_limit) / 2
        return Cost(epsilon, conversion_delta + selection_delta, rho, selection_delta)

    def covers(self, total: Cost) -> bool:
        return total.rho <= self.rho_limit and total.selection_delta <= self.budget.delta / 2

    def spent(self, total: Cost) -> Budget:
        if total.rho == 0:
            return Budget(ZERO, ZERO)
        half = self.budget.delta / 2
        return Budget(_epsilon(total.rho, half), half + total.selection_delta)


def accountant_for(accounting: Accounting, budget: Budget) -> Accountant:
    return ZcdpAccountant(budget) if accounting is Accounting.ZCDP else BasicAccountant(budget)


def exact(number: float) -> Fraction:
    """The decimal that the caller wrote, so that ten charges of 0.1 make exactly 1."""
    return Fraction(repr(number))


def _laplace(epsilon: Fraction, selection_delta: Fraction) -> Cost:
    """Epsilon-DP implies epsilon^2 / 2 zCDP (Bun and Steinke 2016, Proposition 1.4)."""
    return Cost(epsilon, selection_delta, epsilon**2 / 2, selection_delta)


def _default_delta(budget: Budget, share: Fraction) -> Fraction:
    return _short(budget.delta * min(share, Fraction(1)), ROUND_FLOOR)


def _rho(epsilon: Fraction, delta: Fraction) -> Fraction:
    return _short(Fraction(rho_from_epsilon(float(epsilon), float(delta))), ROUND_FLOOR)


def _epsilon(rho: Fraction, delta: Fraction) -> Fraction:
    return _short(Fraction(epsilon_from_rho(float(rho), float(delta))), ROUND_CEILING)


def _short(amount: Fraction, rounding: str) -> Fraction:
    """Twelve digits, so that sums stay short. Noise is calibrated to the rounded amount."""
    return Fraction(Context(12, rounding).divide(amount.numerator, amount.denominator))


@dataclass(frozen=True)
class Account:
    client: str
    holder_id: str | None
    accounting: Accounting
    budget: Budget
    spent: Cost

    @property
    def accountant(self) -> Accountant:
        return accountant_for(self.accounting, self.budget)

    def covers(self, cost: Cost) -> bool:
        """A budget whose delta was lowered below its spending still covers what needs no delta."""
        total = self.spent + cost
        return self.accountant.covers(total if cost.delta else replace(total, delta=ZERO))
