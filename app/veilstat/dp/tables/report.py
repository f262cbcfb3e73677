"""A set's report. It holds nothing exact, so it can be published with the tables."""

from collections.abc import Sequence

from veilstat.core.reports.formats import count, number
from veilstat.core.reports.report import Block, KeyFigure, Report, Section, Table, Verdict
from veilstat.dp.tables.design import title
from veilstat.dp.tables.files import TableFile
from veilstat.dp.tables.schemas import TablesResult
from veilstat.privacy.noise import Mechanism

_MOST_CELLS_SHOWN, _MOST_COLUMNS_SHOWN = 300, 12


def set_report(result: TablesResult, files: Sequence[TableFile], figure_name: str) -> Report:
    charged = result.charged
    cost = f"epsilon {number(charged.epsilon)}" + f" and delta {charged.delta:.2g}" * (
        charged.delta > 0
    )
    verdict = Verdict(
        "good" if None not in (result.total, *result.total_interval) else "caution",
        "The tables and this report are differentially private.",
        f"Together they cost {cost}. Every table agrees exactly with every other.",
    )
    figures = [
        KeyFigure(number(len(files)), "tables"),
        KeyFigure(number(result.total), "in all"),
        KeyFigure(number(charged.epsilon), "epsilon spent"),
    ]
    errors = [
        [title(file.variables), table.file, table.cells, table.standard_error]
        for file, table in zip(files, result.tables, strict=True)
    ]
    sections = [
        Section("Errors", [Table(["Table", "File", "Cells", "Standard error"], errors)]),
        Section("Method", [*_method(result, files), *result.notes]),
        Section("The smaller tables", _small_tables(files, figure_name)),
    ]
    return Report("A set of tables", verdict, sections, f"Version {result.version}", figures)


def _method(result: TablesResult, files: Sequence[TableFile]) -> list[str]:
    measured = len(files[0].publication.measured.quantities[0].cells)
    family = "Laplace" if result.mechanism is Mechanism.LAPLACE else "Gaussian"
    return [
        f"To protect each person, discrete {family} noise was added to every cell of "
        f"{count(measured, 'table')}, chosen without looking at the data so as to serve the whole "
        "set best. They were combined by least squares. One detailed table was then fitted to the "
        "result and rounded, and every published table is a sum of its cells.",
        "Each cell has a 95% interval for the effect of the noise, not for errors of sampling or "
        "measurement. No cell is published with a sign that it cannot have, so small cells err "
        "upwards on average. The fit keeps nearly all of that out of the total and the one-way "
        "tables. A zero does not show that a cell is empty.",
    ]


def _small_tables(files: Sequence[TableFile], figure_name: str) -> list[Block]:
    blocks: list[Block] = []
    for file in files:
        if file.variables and len(file.figures[0]) <= _MOST_CELLS_SHOWN:
            header, *rows = file.cross_table(figure_name)
            if len(header) <= _MOST_COLUMNS_SHOWN:
                places = max(file.publication.decimal_places(), 0)
                shown = [[_in_full(cell, places) for cell in row] for row in rows]
                blocks.append(Table(list(map(str, header)), shown, title(file.variables)))
    return blocks


def _in_full(cell: object, places: int) -> object:
    """A report rounds numbers for reading, and these would then not add up."""
    return f"{cell:,.{places}f}" if isinstance(cell, float) else cell
