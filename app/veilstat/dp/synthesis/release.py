"""A release of a synthetic table. Only `measure` sees exact values."""

from fractions import Fraction

import numpy as np

from veilstat.core.columns import Column
from veilstat.core.output import Output
from veilstat.core.reports.formats import count, percent
from veilstat.core.reports.safe_csv import write_csv
from veilstat.core.values import Value
from veilstat.dp.estimates import private_keys, private_unit_sizes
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
from veilstat.privacy.limits import Goal
from veilstat.privacy.plan.terms import OnGrid
from veilstat.sdc.synthesis.rules import bind_rules

_MUCH_LOST = 0.1
_CAP = Fraction(3, 100)
_COUNT = Fraction(1, 200)
_ONE_DOMAIN = Fraction(4, 100)
_ALL_DOMAINS = Fraction(1, 4)
_MOST_SELECTED_VALUES = 2_000
# A typical table of the later rounds, for which the cap is chosen.
_TYPICAL_CELLS, _TYPICAL_SHARE = 50, Fraction(3, 100)


def release_table(
    release: Release, request: PrivateSynthesisRequest, output: Output
) -> PrivateSynthesisResult:
    model = measure(release, plan_release(request, release.policy))
    # All that follows is computed from the model's noisy values.
    wanted = request.rows or min(round(model.total), MAX_PRIVATE_ROWS)
    rules, data, rows = bind_rules(request.rules, model.variables), output.file("data.csv"), 0
    for batch in model.batches(wanted, rules, np.random.default_rng()):
        write_csv(batch, data, append=data.exists())
        rows += batch.num_rows
    result = PrivateSynthesisResult(
        rows=rows,
        charged=release.charged,
        version=release.version,
        domains=[
            ColumnDomain(
                column=column.variable.name,
                source=column.source,
                levels=int(column.within.any(axis=0).sum()),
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
        name, shares = column.variable.name, column.noisy.counts / model.total
        least = _MUCH_LOST + 3 * column.noisy.deviation / model.total
        if column.source == "estimated" and column.variable.size == 1:
            notes.append(f"No value of {name!r} was common enough to be released, so it is empty.")
        elif column.source == "estimated" and shares[0] > least:
            notes.append(
                f"About {percent(min(1, shares[0]))} of {name!r} is empty, or too rare to be "
                "released. Values that the policy declares are never lost."
            )
        elif shares[-1] > least:
            notes.append(
                f"About {percent(min(1, shares[-1]))} of {name!r} lies outside its declared "
                "values, and was given declared ones at random."
            )
    if short:
        notes.append(
            f"The file lacks {count(short, 'row')}: too few that were drawn kept the rules."
        )
    return notes


def measure(release: Release, plan: PrivatePlan) -> PrivateModel:
    policy, meter, scan = release.policy, release.meter, release.scan()
    cap = 1 if policy.unit is None else policy.rules.max_rows_per_unit
    if cap is None:
        noise = meter.calibrate(1, _TYPICAL_SHARE).deviation
        cap = private_unit_sizes(scan, meter, _CAP, 3 * _CAP).cap(Goal.TOTAL, _TYPICAL_CELLS, noise)
    weight = (
        OnGrid.from_zero(policy.weight, *policy.bounds[policy.weight]) if policy.weight else None
    )
    row = RowWeight.of(cap, weight, is_user_level=policy.unit is not None)
    *cells, weights = scan.each_row(plan.columns, [row.term])
    rows = WeightedRows(weights.fill_null(0).to_numpy().astype(np.int64), row.bound)
    measurer = Measurer(meter, rows, 1 / row.worth)

    def select_values(column: Column, share: Fraction) -> list[Value | None]:
        delta_share = Fraction(1, len(plan.selected))
        selected = private_keys(
            scan, meter, [column], share, most=_MOST_SELECTED_VALUES, delta_share=delta_share
        )
        values: list[Value | None] = selected.keys.column(0).to_pylist()
        return values

    total = float(measurer.measure(measurer.exact([]), _COUNT).counts[0])
    share = meter.remaining * min(_ONE_DOMAIN, _ALL_DOMAINS / max(1, len(plan.undeclared)))
    finder = DomainFinder(policy, measurer, select_values, share, total)
    domains = [finder.find(*column) for column in zip(plan.columns, cells, strict=True)]
    return PrivateModel.fit(measurer, domains, np.random.default_rng())
