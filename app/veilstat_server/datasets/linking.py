"""Sets links and makes tables public, and keeps true what releases assume of them.

The checks run in the transaction of the change, so no upload can slip between. They are exact, and
only the owner sees what they say.
"""

import json

from sqlalchemy import Connection, update

from veilstat.core.columns import find_column
from veilstat.core.errors import Conflict, InvalidRequest
from veilstat.engines.abilities import Ability
from veilstat.engines.exact import count_rows
from veilstat.engines.link_checks import count_repeated
from veilstat.privacy.accounting import Cost
from veilstat.privacy.links import MAX_HOPS
from veilstat.privacy.plan.expressions import Operation
from veilstat.privacy.plan.operations import is_null, logical
from veilstat.privacy.policy import Link, Policy
from veilstat_server.auth.access import Caller
from veilstat_server.auth.access_log import record
from veilstat_server.datasets.catalog import Dataset, find_dataset, owned_dataset
from veilstat_server.datasets.db import datasets
from veilstat_server.datasets.links import PinnedTable, tables_above, tables_below
from veilstat_server.datasets.policies import keep_policy, present_policy, used_columns
from veilstat_server.datasets.storage import open_version
from veilstat_server.ledger import budgets
from veilstat_server.ledger.accounts import all_accounts, fixed_terms
from veilstat_server.ledger.db import TOTAL
from veilstat_server.settings import Settings

_ON_SPARK = "Upload it, to link or join it."


def check_link(
    connection: Connection, caller: Caller, dataset: Dataset, policy: Policy, link: Link
) -> dict[str, PinnedTable]:
    """Returns the tables that it leads to. Reads no rows."""
    parent = owned_dataset(connection, caller, link.to)
    for table in (dataset, parent):
        table.latest.engine.require(Ability.JOIN, _ON_SPARK, field="link")
    if parent.owner_id != dataset.owner_id:
        raise InvalidRequest("Linked tables must have one owner.", field="link.to")
    above = tables_above(connection, policy)
    if dataset.name in above or len(above) > MAX_HOPS:
        raise InvalidRequest(
            f"Links must reach a table with a privacy unit in at most {MAX_HOPS} steps, without "
            "coming back.",
            field="link.to",
        )
    root = [*above.values()][-1]
    if root.policy.unit is None or root.policy.weight:
        raise InvalidRequest(
            f"Links must end at a table that names its privacy unit and has no survey weights, "
            f"and {root.dataset.name!r} is not one. A public table is joined without a link.",
            field="link.to",
        )
    for key in link.keys:
        find_column(parent.latest.columns, key, field="link.keys")
    _check_columns(dataset, link, parent, above[link.to].policy)
    return above


def set_linked_policy(
    connection: Connection, settings: Settings, caller: Caller, dataset: Dataset, policy: Policy
) -> None:
    link = _link_of(policy)
    above = check_link(connection, caller, dataset, policy, link)
    root = [*above.values()][-1]
    _check_keys(settings, above[link.to], dataset.name, link)
    actor = dataset.actor(caller)
    accounting = all_accounts(connection, root.dataset.name)[TOTAL].accounting
    own, terms = (
        all_accounts(connection, dataset.name).get(TOTAL),
        fixed_terms(connection, dataset.name),
    )
    if own and terms and own.spent != Cost() and terms.link is None:
        straight = [terms.privacy_unit], root.dataset.name, [root.policy.rules.privacy_unit]
        if (link.columns, link.to, link.keys) != straight or own.accounting is not accounting:
            raise Conflict(
                f"{dataset.name!r} has spent under the privacy unit {terms.privacy_unit or 'null'} "
                f"and {own.accounting} accounting. It can be linked only by that column, straight "
                "to the privacy unit of a table with the same accounting.",
                field="link",
            )
        budgets.carry_over(connection, actor, root.dataset.actor(caller))
    pairs = sorted(zip(link.columns, link.keys, strict=True))
    stated = json.dumps({"root": root.dataset.name, "to": link.to, "on": pairs})
    budgets.set_link(connection, actor, stated, accounting)
    _keep(connection, dataset, policy)
    connection.execute(update(datasets).filter_by(id=dataset.id).values(root=root.dataset.name))


def set_public_policy(
    connection: Connection, caller: Caller, dataset: Dataset, policy: Policy
) -> None:
    dataset.latest.engine.require(Ability.JOIN, _ON_SPARK, field="public")
    if fixed_terms(connection, dataset.name):
        raise Conflict(
            f"The name {dataset.name!r} has had a private policy, so it can never be public. If "
            "these rows are about nobody, upload them under another name.",
            field="public",
        )
    _keep(connection, dataset, policy)
    if not dataset.is_public:
        record(connection, actor=caller.name, action="make_public", dataset=dataset.name)


def check_policy_change(connection: Connection, dataset: Dataset, policy: Policy) -> None:
    """Of a table that others link to."""
    for child in tables_below(connection, dataset.name):
        old = present_policy(connection, dataset).rules if dataset.policy_id else None
        new = policy.rules
        if not old or (old.privacy_unit, old.link) != (new.privacy_unit, new.link) or new.weight:
            raise Conflict(
                f"{child.dataset.name!r} links to {dataset.name!r}, which must keep its privacy "
                "unit or link, and have no survey weights."
            )
        _check_columns(child.dataset, _link_of(child.policy), dataset, policy)


def check_new_version(connection: Connection, settings: Settings, name: str) -> None:
    """Once it is recorded as the latest."""
    children = tables_below(connection, name)
    dataset = find_dataset(connection, name)
    if dataset is None or not (children or dataset.parent):
        return
    table = PinnedTable.latest(connection, dataset)
    if link := table.policy.rules.link:
        parent = tables_above(connection, table.policy)[link.to]
        _check_columns(dataset, link, parent.dataset, parent.policy)
    for child in children:
        link = _link_of(child.policy)
        _check_columns(child.dataset, link, dataset, table.policy)
        _check_keys(settings, table, child.dataset.name, link)


def check_deletion(connection: Connection, name: str) -> None:
    if children := tables_below(connection, name):
        raise Conflict(f"{children[0].dataset.name!r} links to {name!r}. Delete that one first.")


def _keep(connection: Connection, dataset: Dataset, policy: Policy) -> None:
    old = present_policy(connection, dataset) if dataset.policy_id else None
    if old != policy:
        keep_policy(connection, dataset, old, policy)


def _link_of(policy: Policy) -> Link:
    if policy.rules.link is None:
        raise Conflict("A link has just changed. Try again.")
    return policy.rules.link


def _check_columns(child: Dataset, link: Link, parent: Dataset, parents_policy: Policy) -> None:
    used = {column.name for column in used_columns(parents_policy)}
    for name, key in zip(link.columns, link.keys, strict=True):
        own, other = (
            find_column(child.latest.columns, name),
            find_column(parent.latest.columns, key),
        )
        if own.type is not other.type:
            raise Conflict(
                f"The link from {child.name!r} needs one type on both sides, but {name!r} would be "
                f"of type {own.type} and {key!r} of type {other.type}."
            )
        if key not in used:  # nothing has checked how a hidden column was read
            raise Conflict(
                f"{child.name!r} cannot link to {key!r} of {parent.name!r} if it is hidden."
            )


def _check_keys(settings: Settings, parent: PinnedTable, child: str, link: Link) -> None:
    """Picking one of two rows with a key would let one unit move another's rows."""
    rules, columns = parent.policy.rules, parent.version.columns
    left_out_if_null = {rules.privacy_unit, *(rules.link.columns if rules.link else ())}
    missing = [is_null(find_column(columns, k)) for k in link.keys if k not in left_out_if_null]
    with open_version(settings, parent.version) as session:
        repeated = count_repeated(session, columns, link.keys)
        lacking = (
            count_rows(session, columns, [logical(Operation.OR, *missing)])[0] if missing else 0
        )
    if repeated or lacking:
        raise Conflict(
            f"For the link from {child!r}, each row of {link.to!r} needs a key of its own in "
            f"{', '.join(link.keys)}. Keys in more than one row: {repeated:,}. Rows with no key: "
            f"{lacking:,}. Nothing was changed."
        )
