"""A release of a synthetic table. Only `measure` sees exact values."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pyarrow as pa

from veilstat.core.columns import Column, ColumnType
from veilstat.core.output import DATA_FILE, Output
from veilstat.core.reports.formats import count, percent
from veilstat.dp.estimates import private_keys
from veilstat.dp.histograms import Measurer, NoisyCounts
from veilstat.dp.release import Release
from veilstat.dp.synthesis.columns import NoisyColumn
from veilstat.dp.synthesis.domains import Domain, DomainFinder, FrequentValues
from veilstat.dp.synthesis.plan import PrivatePlan, plan_release
from veilstat.dp.synthesis.report import private_report, spelt
from veilstat.dp.synthesis.schemas import (
    MAX_PRIVATE_ROWS,
    ColumnDomain,
    MeasuredMarginal,
    PrivateSynthesisRequest,
    PrivateSynthesisResult,
)
from veilstat.dp.synthesis.stated import OrderedPair
from veilstat.dp.synthesis.synthesiser import PrivateModel
from veilstat.privacy.contributions import RowWeight, WeightedRows
from veilstat.privacy.plan.terms import OnGrid
from veilstat.privacy.policy import Policy
from veilstat.privacy.unit_sizes import NoisySizes
from veilstat.sdc.synthesis.rules import bind_rules

_MUCH_LOST = 0.1
_CAP = Fraction(3, 100)
_COUNT = Fraction(1, 200)
# For a column's domain: the share of one column at most, and of all such columns together.
_UNDECLARED = Fraction(4, 100), Fraction(25, 100)
_NUMBERS = Fraction(4, 100), Fraction(8, 100)
_BOUNDED = Fraction(2, 100), Fraction(2, 100)
# A typical table of the later rounds, for which the cap is chosen.
_TYPICAL_CELLS, _TYPICAL_SHARE = 20, Fraction(3, 100)


def release_table(
    release: Release, request: PrivateSynthesisRequest, output: Output
) -> PrivateSynthesisResult:
    model = measure(release, plan_release(request, release.policy))
    # All that follows is computed from the model's noisy values.
    wanted = request.rows or min(round(model.total / (1 - model.capped_share)), MAX_PRIVATE_ROWS)
    rules, rows = bind_rules(request.as_request().rules, model.variables), 0
    for batch in model.batches(wanted, rules, np.random.default_rng()):
        output.write(DATA_FILE, batch)
        rows += batch.num_rows
    result = PrivateSynthesisResult(
        rows=rows,
        charged=release.charged,
        version=release.version,
        domains=_domains(model),
        marginals=_marginals(model),
        notes=_notes(model, wanted - rows),
    )
    if request.report:
        private_report(result, model, f"Version {release.version}").write(
            output.file("report.html")
        )
    return result


def _domains(model: PrivateModel) -> list[ColumnDomain]:
    """A column that is modelled as a gap has the gap's, and a parent loses what its child does."""
    columns = {column.variable.name: column for column in model.columns}
    domains = {
        name: ColumnDomain(
            column=name,
            source=column.source,
            levels=column.levels,
            lost_share=column.lost_share,
            most_lost_share=column.most_lost_share,
        )
        for name, column in columns.items()
    }
    for each in model.derived:
        changes: dict[str, object] = {"column": each.variable.name}
        if isinstance(each, OrderedPair):
            source, earlier = domains[each.gap.name], domains[each.earlier.name]
            if earlier.source == "estimated":  # where it is lost it is empty, and so is this
                for name in ("lost_share", "most_lost_share"):
                    changes[name] = min(getattr(source, name) + getattr(earlier, name), 1)
        else:
            source = domains[each.child]
            changes["levels"] = len(set(each.levels[columns[each.child].within.any(axis=0)]))
        domains[each.variable.name] = source.model_copy(update=changes)
    return [domains[name] for name in model.variables]


def _marginals(model: PrivateModel) -> list[MeasuredMarginal]:
    names = [column.variable.name for column in model.columns]
    return [
        MeasuredMarginal(
            columns=[names[position] for position in measured.view.clique],
            cells=len(measured.counts),
            deviation=np.sqrt(measured.variance.mean()),
            noise_share=min(1, np.sqrt(measured.variance / (2 * np.pi)).sum() / model.total),
        )
        for measured in model.measurements
    ]


def _notes(model: PrivateModel, short: int) -> list[str]:
    notes = []
    for column in model.columns:
        name, lost = column.variable.name, percent(column.lost_share)
        levels, listed = column.levels, column.variable.size
        if column.source == "estimated" and listed == 1:
            notes.append(f"No value of {name!r} was common enough to be released, so it is empty.")
        elif column.source == "estimated" and column.lost_share:
            notes.append(
                f"About {lost} of {name!r} is too rare or too far from the rest to be released, "
                f"which leaves {count(levels, 'value or range', 'values or ranges')}. Declare "
                "its values or bounds in the policy to keep more."
            )
        elif column.lost_share:
            notes.append(
                f"About {lost} of {name!r} lies outside its declared values, and was given "
                "declared ones at random."
            )
        is_list = column.source == "declared" and not column.variable.scale
        if is_list and listed - levels > max(_MUCH_LOST * listed, 2):
            notes.append(
                f"The file has {levels:,} of the {listed:,} declared values of {name!r}. The "
                "others do not occur, or are too rare beside the noise."
            )
    estimated = [column for column in model.columns if column.source == "estimated"]
    if ranges := [_range(column) for column in estimated if column.ends is not None]:
        notes.append(
            "The noise may hide a thin tail beyond each range that was estimated, and the file has "
            f"none: {'; '.join(ranges)}. Declare bounds in the policy to keep tails."
        )
    if not model.is_total_known:
        notes.append(
            "The noise hides how many rows the largest units have, so the real table may have "
            "many more than this file. Set max_rows_per_unit in the policy, or spend more epsilon."
        )
    elif model.capped_share > _MUCH_LOST:
        notes.append(
            f"Units with many rows were weighted down by {percent(model.capped_share)} of all "
            "rows, so they shape the file less than they do the real table."
        )
    if short:
        notes.append(
            f"The file lacks {count(short, 'row')}: too few that were drawn kept the rules."
        )
    return notes


def _range(column: NoisyColumn) -> str:
    name, kind = column.variable.name, column.variable.labels.type
    low, high = spelt(np.asarray(column.ends), kind)
    return f"{name!r}, {low} to {high}, may lack up to {percent(column.most_lost_share)} of rows"


def measure(release: Release, plan: PrivatePlan) -> PrivateModel:
    policy, meter, scan = release.policy, release.meter, release.scan()
    cap = 1 if policy.unit is None else policy.rules.max_rows_per_unit
    sizes = None
    if cap is None:
        sizes = NoisySizes.measure(meter, *scan.unit_sizes(), _CAP, 3 * _CAP)
        cap = sizes.cap_for_counts(
            _TYPICAL_CELLS, meter.calibrate(1, _TYPICAL_SHARE).standard_deviation
        )
    weight = (
        OnGrid.from_zero(policy.weight, *policy.bounds[policy.weight]) if policy.weight else None
    )
    row = RowWeight.of(cap, weight, is_user_level=policy.unit is not None)
    *cells, weights = scan.each_row(plan.modelled, [row.term])
    rows = WeightedRows(weights.fill_null(0).to_numpy().astype(np.int64), row.bound)
    measurer = Measurer(meter, rows, 1 / row.worth)

    # Text may be looked at twice.
    looks = sum(1 + (column.type is ColumnType.TEXT) for column in plan.selected)

    def select_values(column: Column, share: Fraction, most: int) -> FrequentValues:
        found = private_keys(
            scan, meter, [column], share, most=most, delta_share=Fraction(1, looks)
        )
        counts = NoisyCounts(
            found.counts.values.astype(np.float64), found.counts.standard_deviation
        )
        are_rows = policy.unit is None and policy.weight is None
        return FrequentValues(found.keys.column(0).combine_chunks(), counts if are_rows else None)

    total = float(measurer.measure(measurer.exact([]), _COUNT).counts[0])
    finder = DomainFinder(policy, measurer, select_values, total)
    domains = _find_domains(finder, plan, dict(zip(plan.modelled, cells, strict=True)))
    model = PrivateModel.fit(measurer, domains, np.random.default_rng())
    parents = [
        parent
        for column, hierarchy in plan.hierarchies.items()
        for parent in hierarchy.parent_columns(model.variables[column.name])
    ]
    output = tuple(column.name for column in plan.columns)
    model = replace(model, derived=(*plan.pairs, *parents), output=output)
    if sizes is None:
        return model
    capped_share = sizes.excess(cap) / sizes.total if sizes.total else 0
    return replace(model, capped_share=capped_share, is_total_known=sizes.is_bounded)


def _find_domains(
    finder: DomainFinder, plan: PrivatePlan, real: dict[Column, pa.ChunkedArray]
) -> list[Domain]:
    meter, pairs = finder.measurer.meter, {pair.later: pair for pair in plan.pairs}
    budget, domains = meter.remaining, []
    for column, cells in real.items():
        # However many looks the columns take, some of the charge is always left.
        share = min(budget * _domain_share(column, plan, finder.policy), meter.remaining / 12)
        if column in plan.hierarchies:
            domains.append(finder.of_hierarchy(plan.hierarchies[column], cells))
        elif column in pairs:
            domains += finder.of_pair(pairs[column], real[pairs[column].earlier], cells, share)
        else:
            domains.append(finder.find(column, cells, share))
    return domains


def _domain_share(column: Column, plan: PrivatePlan, policy: Policy) -> Fraction:
    """In a wide table, a few columns of numbers get more than its many columns of text."""

    def part(shares: tuple[Fraction, Fraction], columns: list[Column]) -> Fraction:
        return min(shares[0], shares[1] / len(columns)) if column in columns else Fraction(0)

    gaps = {pair.later for pair in plan.pairs}  # a column's bounds say little of its gap's
    bounded = [c for c in plan.selected if c in policy.bounds and c not in gaps]
    undeclared = [c for c in plan.selected if c not in bounded]
    numbers = [c for c in undeclared if c.type is not ColumnType.TEXT]
    return max(part(_BOUNDED, bounded), part(_UNDECLARED, undeclared), part(_NUMBERS, numbers))
