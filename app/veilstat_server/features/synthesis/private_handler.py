"""Runs private synthesis in a worker."""

import numpy as np

from veilstat.core.reports.formats import count, percent
from veilstat.core.reports.safe_csv import write_csv
from veilstat.dp.synthesis.plan import plan_release
from veilstat.dp.synthesis.release import measure
from veilstat.dp.synthesis.report import private_report
from veilstat.dp.synthesis.schemas import (
    MAX_PRIVATE_ROWS,
    ColumnDomain,
    MeasuredMarginal,
    PrivateSynthesisRequest,
    PrivateSynthesisResult,
)
from veilstat.dp.synthesis.synthesiser import PrivateModel
from veilstat.sdc.synthesis.rules import bind_rules
from veilstat_server.features.synthesis.jobs import DATA, REPORT
from veilstat_server.jobs.kinds import JobContext
from veilstat_server.releases.paid_jobs import paid_release

_MUCH_LOST = 0.1


def run(request: PrivateSynthesisRequest, job: JobContext) -> PrivateSynthesisResult:
    with paid_release(job) as release:
        model = measure(release, plan_release(request, release.policy))
    # The rows are closed. All that follows is computed from the model's noisy values.
    wanted = request.rows or min(round(model.total), MAX_PRIVATE_ROWS)
    rules, data, rows = bind_rules(request.rules, model.variables), job.file(DATA), 0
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
        private_report(result, model, f"Version {release.version}").write(job.file(REPORT))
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
