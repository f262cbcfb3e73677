"""A release of a synthetic table. Only `measure` sees exact values."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from veilstat.core.columns import Column, ColumnType
from veilstat.core.output import DATA_FILE, Output
from veilstat.core.reports.formats import count, percent
from veilstat.core.values import Value
from veilstat.dp.estimates import private_keys
from veilstat.dp.histograms import Measurer
from veilstat.dp.release import Release
from veilstat.dp.synthesis.domains import DomainFinder
from veilstat.dp.synthesis.plan import PrivatePlan, plan_release
from veilstat.dp.synthesis.report import private_report
from veilstat.dp.synthesis.schemas import (
    MAX_PRIVATE_ROWS,
    ColumnDomain,
    MeasuredMarginal,
    PrivateSynthesisRequest,
    PrivateSynthesisResult,
)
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
    rules, rows = bind_rules(request.rules, model.variables), 0
    for batch in model.batches(wanted, rules, np.random.default_rng()):
        output.write(DATA_FILE, batch)
        rows += batch.num_rows
    result = PrivateSynthesisResult(
        rows=rows,
        charged=release.charged,
        version=release.version,
        domains=[
            ColumnDomain(
                column=column.variable.name,
                source=column.source,
                levels=column.levels,
                lost_share=column.lost_share,
            )
            for column in model.columns
        ],
        marginals=_marginals(model),
        notes=_notes(model, wanted - rows),
    )
    if request.report:
        private_report(result, model, f"Version {release.version}").write(
            output.file("report.html")
        )
    return result


def _marginals(model: PrivateModel) -> list[MeasuredMarginal]:
    names = list(model.variables)
    return [
        MeasuredMarginal(
            columns=[names[position] for position in measured.clique],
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
    *cells, weights = scan.each_row(plan.columns, [row.term])
    rows = WeightedRows(weights.fill_null(0).to_numpy().astype(np.int64), row.bound)
    measurer = Measurer(meter, rows, 1 / row.worth)

    def select_values(column: Column, share: Fraction, most: int) -> list[Value]:
        delta_share = Fraction(1, len(plan.selected))
        selected = private_keys(scan, meter, [column], share, most=most, delta_share=delta_share)
        values: list[Value] = selected.keys.column(0).drop_null().to_pylist()
        return values

    total = float(measurer.measure(measurer.exact([]), _COUNT).counts[0])
    finder, budget = DomainFinder(policy, measurer, select_values, total), meter.remaining
    domains = []
    for column, values in zip(plan.columns, cells, strict=True):
        # However many looks the columns take, some of the charge is always left.
        share = min(budget * _domain_share(column, plan, policy), meter.remaining / 12)
        domains.append(finder.find(column, values, share))
    model = PrivateModel.fit(measurer, domains, np.random.default_rng())
    if sizes is None:
        return model
    capped_share = sizes.excess(cap) / sizes.total if sizes.total else 0
    return replace(model, capped_share=capped_share, is_total_known=sizes.is_bounded)


def _domain_share(column: Column, plan: PrivatePlan, policy: Policy) -> Fraction:
    """In a wide table, a few columns of numbers get more than its many columns of text."""

    def part(shares: tuple[Fraction, Fraction], columns: list[Column]) -> Fraction:
        return min(shares[0], shares[1] / len(columns)) if column in columns else Fraction(0)

    bounded = [c for c in plan.selected if c in policy.bounds]
    undeclared = [c for c in plan.selected if c not in policy.bounds]
    numbers = [c for c in undeclared if c.type is not ColumnType.TEXT]
    return max(part(_BOUNDED, bounded), part(_UNDECLARED, undeclared), part(_NUMBERS, numbers))
