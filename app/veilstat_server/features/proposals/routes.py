from anyio import from_thread

from veilstat.core.errors import ReleaseFailed
from veilstat.core.models import Name
from veilstat.dp.proposals.measure import propose
from veilstat.dp.proposals.merging import rules_with
from veilstat.dp.proposals.plan import plan_proposal
from veilstat.dp.proposals.schemas import Findings, ProposalRequest
from veilstat.privacy.budgets import TotalBudget
from veilstat.privacy.policy import Policy
from veilstat_server.auth.access import CallerDep, closed_router
from veilstat_server.datasets.catalog import known_dataset, owned_dataset
from veilstat_server.datasets.policies import load_policy, policy_etag, required_policy_id
from veilstat_server.datasets.policy_routes import PolicyView
from veilstat_server.http.dependencies import DatabaseDep, IdempotencyKey, SettingsDep
from veilstat_server.http.problems import PAYMENT_ERRORS, documented
from veilstat_server.releases.charging import ReleaseCall
from veilstat_server.releases.immediate import ImmediatePlan, release_now

router = closed_router("policies")

KIND = "proposal"


class Proposal(Findings):
    policy: PolicyView
    """The present policy with the proposals added, in the form that PUT takes. It is not set."""
    etag: str | None
    """Of the present policy. Send it as `If-Match` when you set the new one."""
    replayed: bool
    """Whether this is a stored proposal, given free."""


@router.post(
    "/datasets/{name}/policy/proposal",
    responses=documented(*PAYMENT_ERRORS, ReleaseFailed),
)
def propose_policy(
    name: Name,
    body: ProposalRequest,
    caller: CallerDep,
    database: DatabaseDep,
    settings: SettingsDep,
    idempotency_key: IdempotencyKey = None,
) -> Proposal:
    """For the owner: pay for noisy bounds, a cap and group values, which analysts may then see."""

    def make_plan(policy: Policy) -> ImmediatePlan:
        plan = plan_proposal(body, policy)
        return ImmediatePlan(
            plan.canonical(),
            plan.summary,
            selects_keys=bool(plan.grouped),
            check_engine=lambda engine: engine.check_nesting(policy, []),
            measure=lambda release: propose(plan, release).model_dump_json(),
        )

    with database.read() as connection:
        owned_dataset(connection, caller, name)
    call = ReleaseCall(caller, KIND, name, body, idempotency_key)
    answered = from_thread.run(release_now, database, settings, call, make_plan)
    findings = Findings.model_validate_json(answered.json)
    if answered.replayed:
        free = dict.fromkeys(findings.charged.model_dump(), 0)
        findings.charged = findings.charged.model_copy(update=free)

    # Only the findings are stored, so that a replay cannot bring back an older policy or budget.
    with database.read() as connection:
        dataset, held = known_dataset(connection, caller, name)
        rules = rules_with(findings.proposed, load_policy(connection, required_policy_id(dataset)))
    total = None if rules.link else held.total
    policy = PolicyView(**dict(rules), budget=total and TotalBudget.of(total))
    etag = policy_etag(dataset)
    return Proposal(**dict(findings), policy=policy, etag=etag, replayed=answered.replayed)
