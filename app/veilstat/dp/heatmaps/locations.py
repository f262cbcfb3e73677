"""From a tally of randomised locations to the files of a heat map."""

from zoneinfo import ZoneInfo

import numpy as np

from veilstat.core.arrays import Floats
from veilstat.core.output import Output
from veilstat.core.reports.formats import count, number
from veilstat.core.reports.report import Bullets, Report, Section, Verdict
from veilstat.core.spatial.boxes import Box
from veilstat.core.spatial.frames import Frames
from veilstat.core.spatial.rasters import ratio
from veilstat.core.spatial.tilings import Grid
from veilstat.dp.heatmaps.output.canvas import Atlas, Canvas
from veilstat.dp.heatmaps.output.files import write_files
from veilstat.dp.heatmaps.output.viewer import viewer
from veilstat.dp.ldp.candidates import hash_candidates
from veilstat.dp.ldp.decoding import RapporDecoder, decode_dictionary
from veilstat.dp.ldp.schemas import LocationMap, LocationsJob
from veilstat.dp.ldp.staircase import probability_table, unmix
from veilstat.dp.ldp.tally import Tally
from veilstat_client.cells import CellGrid
from veilstat_client.randomizers import Dictionary, Randomizer, Rappor, Staircase, from_config

_LEGEND = "Estimated reports from each cell"
# In standard deviations of a chi-squared statistic.
_STANDS_OUT = 4


def map_locations(task: LocationsJob, output: Output) -> LocationMap:
    config = task.config.model_dump()
    grid, tally = CellGrid(**config["grid"]), Tally(np.array(task.counts, np.int64))
    randomizer = from_config(config)
    reports = cell_shares(randomizer, grid, tally, task.repeats) * tally.reports
    result = LocationMap(
        mechanism=task.config.mechanism,
        epsilon=task.config.epsilon,
        reports=tally.reports,
        outside=reports[-1].round(3),
        notes=_notes(randomizer, tally, task.repeats),
    )
    tiling = Grid(Box.from_bbox(*grid.bbox), grid.columns, grid.rows)
    values = reports[:-1].round(3).reshape(1, grid.rows, grid.columns)
    atlas = Atlas(values, tiling, Frames(ZoneInfo("UTC")), ~tiling.present, _LEGEND)
    write_files(atlas, lambda canvas: _page(canvas, task.config.name, result), output)
    return result


def cell_shares(randomizer: Randomizer, grid: CellGrid, tally: Tally, repeats: float) -> Floats:
    """For each cell and then for outside."""
    if isinstance(randomizer, Staircase):
        return unmix(probability_table(randomizer), tally.ones[0], tally.reports / repeats)
    if isinstance(randomizer, Dictionary):
        return decode_dictionary(randomizer, tally, repeats).shares
    if not isinstance(randomizer, Rappor):
        raise TypeError(f"{randomizer.mechanism} takes no locations.")
    decoder = RapporDecoder(randomizer, hash_candidates(randomizer, grid.values))
    shares = decoder.decode(tally, repeats).shares
    return ratio(shares, shares.sum())


def _notes(randomizer: Randomizer, tally: Tally, repeats: float) -> list[str]:
    """Warns if the counts are as even as devices spread evenly over the box would make them."""
    if not tally.reports:
        return ["There are no reports in this range."]
    counts, sizes = tally.ones, tally.cohort_sizes[:, None]
    rates = np.full(counts.shape[1], counts.sum() / (tally.reports * counts.shape[1]))
    if isinstance(randomizer, Staircase):
        rates = probability_table(randomizer)[:-1].mean(axis=0)
    variances = sizes * rates * (1 - rates) * repeats
    misfit, terms = ratio((counts - sizes * rates) ** 2, variances).sum(), (variances > 0).sum()
    if misfit > terms + _STANDS_OUT * (2 * terms) ** 0.5:
        return []
    return [
        "These reports cannot be told from those of devices spread evenly, so the map may be mere "
        "noise. Wait for more devices, or use larger cells or a higher epsilon."
    ]


def _page(canvas: Canvas, name: str, result: LocationMap) -> Report:
    headline = f"{count(result.reports, 'report')}, each randomised at epsilon {result.epsilon:g}"
    verdict = Verdict("caution" if result.notes else "neutral", headline, " ".join(result.notes))
    explanations = [
        "Devices randomised their cells before sending them, so every value is an estimate: "
        "trust the pattern, and not a single faint cell.",
        f"About {number(result.outside)} of the reports came from outside the box.",
        "Colours are on a logarithmic scale. North is up.",
    ]
    sections = [
        Section("Map", [viewer(canvas)]),
        Section("How to read it", [Bullets(explanations)]),
    ]
    return Report(f"Locations for {name}", verdict, sections)
