"""A release of a set of tables, as files."""

from veilstat.core.output import REPORT_FILE, Destination
from veilstat.dp.queries.answers import budget_shares
from veilstat.dp.release import Release
from veilstat.dp.tables.files import TableFile, workbook
from veilstat.dp.tables.measure import measure_set
from veilstat.dp.tables.notes import filter_notes, measured_notes
from veilstat.dp.tables.publication import Publication
from veilstat.dp.tables.report import set_report
from veilstat.dp.tables.requests import design_set, figures
from veilstat.dp.tables.ruled_out import without_ruled_out
from veilstat.dp.tables.schemas import PublishedTable, TablesRequest, TablesResult


def release_tables(release: Release, request: TablesRequest, output: Destination) -> TablesResult:
    design = without_ruled_out(design_set(request, release.policy), release.session)
    measured, names = measure_set(design, release), figures(request)
    publication = Publication(design, measured)
    files = [TableFile(f"table-{i}.csv", publication, own) for i, own in enumerate(design.wanted)]
    [total] = TableFile("", publication, []).tidy(["value", "low", "high"]).to_pylist()
    result = TablesResult(
        tables=[
            PublishedTable(
                variables=[variable.name for variable in file.variables],
                file=file.name,
                cells=len(file.figures[0]),
                standard_error=publication.standard_error(file.variables),
            )
            for file in files
        ],
        total=total["value"],
        total_interval=[total["low"], total["high"]],
        max_rows_per_unit=measured.cap if design.is_user_level else None,
        charged=release.charged,
        version=release.version,
        mechanism=release.meter.mechanism,
        split=budget_shares(design.shares.items()),
        notes=[*filter_notes(request.where), *measured_notes(design, measured)],
    )
    for file in files:
        output.write(file.name, file.tidy(names))
    output.write("tables.xlsx", workbook(files, names[0], result.notes))
    output.write(REPORT_FILE, set_report(result, files, names[0]).html())
    return result
