"""Budgets, balances and charges, as requests state them and replies show them."""

from typing import Annotated, Self

from pydantic import AfterValidator, ConfigDict, Field

from veilstat.core.models import RequestBody, ResponseBody
from veilstat.privacy.accounting import Account, Accounting, Budget, Cost, ZcdpAccountant, exact

MIN_EPSILON = 1e-6


def _check_delta(delta: float) -> float:
    if 0 < delta < 1e-30:
        raise ValueError("Give 0, or at least 1e-30")
    return delta


Delta = Annotated[float, Field(ge=0, le=1e-3, strict=True), AfterValidator(_check_delta)]


class BudgetBody(RequestBody):
    model_config = ConfigDict(json_schema_extra={"examples": [{"epsilon": 1, "delta": 1e-6}]})

    epsilon: float = Field(ge=MIN_EPSILON, le=1000, strict=True)
    """The limit on all spending, past spending included."""
    delta: Delta = 0
    """Needed for Gaussian noise, and for groups that the policy does not declare."""

    def exact(self) -> Budget:
        return Budget(exact(self.epsilon), exact(self.delta))


class TotalBudget(BudgetBody):
    accounting: Accounting = Accounting.BASIC
    """`basic` adds up epsilon and delta. `zcdp` fits in many more small queries."""

    @classmethod
    def of(cls, total: Account) -> Self:
        epsilon, delta = float(total.budget.epsilon), float(total.budget.delta)
        return cls(epsilon=epsilon, delta=delta, accounting=total.accounting)


class Balance(ResponseBody):
    client: str | None
    """Null for the total over all clients."""
    accounting: Accounting
    epsilon: float
    delta: float
    epsilon_spent: float
    delta_spent: float
    rho: float | None
    """Under `zcdp`, the limit on rho that epsilon and delta imply."""
    rho_spent: float | None

    @classmethod
    def of(cls, account: Account) -> Self:
        accountant = account.accountant
        spent = accountant.spent(account.spent)
        rho = accountant.rho_limit if isinstance(accountant, ZcdpAccountant) else None
        return cls(
            client=account.client or None,
            accounting=account.accounting,
            epsilon=float(account.budget.epsilon),
            delta=float(account.budget.delta),
            epsilon_spent=float(spent.epsilon),
            delta_spent=float(spent.delta),
            rho=None if rho is None else float(rho),
            rho_spent=None if rho is None else float(account.spent.rho),
        )


class Balances(ResponseBody):
    total: Balance
    budgets: list[Balance]


class Charged(ResponseBody):
    """The guarantee of one release by itself."""

    epsilon: float = 0
    delta: float = 0

    @classmethod
    def of(cls, cost: Cost, accounting: Accounting) -> "ChargedRho | Charged":
        epsilon, delta = float(cost.epsilon), float(cost.delta)
        if accounting is Accounting.ZCDP:
            return ChargedRho(epsilon=epsilon, delta=delta, rho=float(cost.rho))
        return Charged(epsilon=epsilon, delta=delta)


class ChargedRho(Charged):
    rho: float
    """What a `zcdp` ledger adds up."""
