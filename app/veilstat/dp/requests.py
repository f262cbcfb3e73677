from typing import Annotated, Self

from pydantic import Field, JsonValue, model_validator

from veilstat.core.models import RequestBody
from veilstat.privacy.accounting import MAX_REQUEST_EPSILON, RequestedBudget, exact
from veilstat.privacy.budgets import MIN_EPSILON, Delta
from veilstat.privacy.noise import Mechanism

MIN_RHO = 1e-12
GIVE_EPSILON = "Give epsilon: what you will pay for this, such as 0.1"


class ReleaseRequest(RequestBody):
    """The fields that every noisy release shares."""

    epsilon: Annotated[float, Field(ge=MIN_EPSILON, le=MAX_REQUEST_EPSILON, strict=True)] | None = (
        None
    )
    """The cost of the whole release. Required, unless `rho` is given."""
    delta: Delta = 0
    """If 0 and one is needed, the same share of your budget's delta as of its epsilon is taken."""
    rho: Annotated[float, Field(ge=MIN_RHO, le=100, strict=True)] | None = None
    """In place of `epsilon`, for Gaussian noise on a `zcdp` dataset."""
    mechanism: Mechanism = Mechanism.LAPLACE
    fresh: bool = False
    """Pay for a new draw, even if there is a stored answer."""
    version: Annotated[int, Field(ge=1, lt=2**31, strict=True)] | None = None
    """By default, the latest."""

    @model_validator(mode="after")
    def _check_cost(self) -> Self:
        offers = (self.epsilon is not None) + (self.rho is not None)
        if self.lacks_cost and not self._may_be_free():
            raise ValueError(GIVE_EPSILON)
        if offers > self._needs_cost():
            raise ValueError("Give only one of epsilon, rho and, in a plan, width")
        if self.rho is not None and self.mechanism is not Mechanism.GAUSSIAN:
            raise ValueError("rho needs the mechanism gaussian")
        return self

    def _needs_cost(self) -> bool:
        return True

    def _may_be_free(self) -> bool:
        """If so, whoever plans it must check `lacks_cost`."""
        return False

    @property
    def lacks_cost(self) -> bool:
        return self.epsilon is None and self.rho is None and self._needs_cost()

    def requested_budget(self) -> RequestedBudget:
        return RequestedBudget(
            self.mechanism,
            None if self.epsilon is None else exact(self.epsilon),
            exact(self.delta),
            None if self.rho is None else exact(self.rho),
        )

    def canonical(self) -> JsonValue:
        """The fields that a subclass adds: what is asked, apart from what is offered for it."""
        return self.model_dump(mode="json", exclude=set(ReleaseRequest.model_fields))
