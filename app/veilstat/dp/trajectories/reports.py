"""The release's own page, which shows nothing exact, and the owner's comparison."""

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from veilstat.core.arrays import Floats
from veilstat.core.reports import formats
from veilstat.core.reports.plots import Axis, Series, bar_chart, picture, share, xy_chart
from veilstat.core.reports.report import KeyFigure, Note, Plot, Report, Section, Table, Verdict
from veilstat.core.spatial.boxes import Box
from veilstat.dp.trajectories.bands import Bands, hour_of_day
from veilstat.dp.trajectories.plans import TracksPlan
from veilstat.dp.trajectories.schemas import TracksQualityResult, TracksResult
from veilstat.dp.trajectories.scores import END_SIDE, FLOW_SIDE, TripDistributions
from veilstat.dp.trajectories.trips import Trips

_DRAWN_TRACKS = 2000
_LISTED = 10
_CLOSE, _ROUGH = 0.05, 0.15
_CELLS = "Cells are (column, row), counted from 0 in the south-west."


def release_report(result: TracksResult, trips: Trips, plan: TracksPlan) -> Report:
    verdict = Verdict(
        "neutral",
        f"{formats.count(result.tracks, 'synthetic track')}, none of them a real person's",
        "They were drawn from noisy counts, so any use of them costs no more privacy. They show "
        "common patterns: a single track, or a rare one, may be noise.",
    )
    figures = [
        _real_trips(result),
        KeyFigure(
            formats.number(result.max_trips), "trips of one person, at most, shape the tracks"
        ),
        KeyFigure(formats.number(result.places), "places"),
    ]
    plots = [_lines(trips, plan.box), *_distributions(trips, plan)] if len(trips) else []
    section = Section("The tracks", [*map(Note, result.notes), *plots])
    return Report("Synthetic tracks", verdict, [section], key_figures=figures)


def _real_trips(result: TracksResult) -> KeyFigure:
    low, high = map(formats.number, result.trips_interval or (0, None))
    if result.estimated_trips is None:
        return KeyFigure(f"At least {low}", "real trips; the noise hides how many more")
    return KeyFigure(
        formats.number(result.estimated_trips), f"real trips, by a noisy count ({low} to {high})"
    )


def quality_report(
    result: TracksQualityResult,
    real: TripDistributions,
    synthetic: TripDistributions,
    bands: Bands,
    box: Box,
) -> Report:
    scores = result.divergences
    worst = max(scores.trip_lengths, scores.flows)
    explanation = (
        "This page is exact: do not publish it. Divergences are Jensen-Shannon's, in bits: 0 for "
        "equal shares, 1 for nothing in common."
    )
    verdict = Verdict("danger", "Lengths or flows are far from the real ones", explanation)
    if worst <= _CLOSE:
        verdict = Verdict("good", "Lengths and flows are close to the real ones", explanation)
    elif worst <= _ROUGH:
        verdict = Verdict("caution", "Lengths and flows are roughly right", explanation)

    both = {"Real": real, "Synthetic": synthetic}
    kilometres = (bands.edges[:-1] + bands.edges[1:]) / 2000
    series = [Series(name, kilometres, one.trip_lengths) for name, one in both.items()]
    lengths = xy_chart("Trip lengths", series, x=Axis("Kilometres"), y=Axis("Trips", share, low=0))
    largest = np.argsort(-real.flows)[: min(_LISTED, np.count_nonzero(real.flows))]
    flows = bar_chart(
        "The largest real flows",
        [_path(divmod(int(pair), FLOW_SIDE**2), FLOW_SIDE) for pair in largest],
        {name: one.flows[largest] for name, one in both.items()},
        format=formats.percent,
        caption=f"On a {FLOW_SIDE} by {FLOW_SIDE} grid. {_CELLS}",
    )
    maps = [
        _maps(name.capitalize(), getattr(real, name), getattr(synthetic, name), box)
        for name in ("origins", "destinations", "density")
    ]
    sections = [Section("Lengths and flows", [lengths, flows]), Section("Places", maps)]
    if result.frequent_paths_kept is not None:
        kept = formats.percent(result.frequent_paths_kept)
        summary = f"{kept} of the commonest real paths are among the commonest synthetic ones."
        sections.append(Section("Frequent paths", [summary, _paths(real, synthetic)]))
    figures = [KeyFigure(f"{value:.3f}", name.replace("_", " ")) for name, value in scores]
    subtitle = f"{result.synthetic_trips:,} synthetic and {result.real_trips:,} real trips"
    return Report("Synthetic and real tracks", verdict, sections, subtitle, figures)


def _distributions(trips: Trips, plan: TracksPlan) -> list[Plot]:
    counts, edges = np.histogram(trips.lengths / 1000, 24, (0, trips.lengths.max() / 1000))
    zone, y = plan.binning.frames.zone, Axis("Tracks", share, low=0)
    hours = np.bincount(hour_of_day(trips.seconds[trips.first], zone), minlength=24)
    lengths = Series("Tracks", edges[:-1], counts / len(trips), style="step")
    departures = Series("Tracks", np.arange(24), hours / len(trips), style="step")
    return [
        xy_chart("Lengths", [lengths], x=Axis("Kilometres"), y=y),
        xy_chart("Departures", [departures], x=Axis(f"Hour, {zone.key}", whole=True), y=y),
    ]


def _lines(trips: Trips, box: Box) -> Plot:
    drawn = min(len(trips), _DRAWN_TRACKS)
    positions = trips.positions[: trips.last[drawn - 1] + 1] / 1000
    lines = np.split(np.column_stack([positions.real, positions.imag]), trips.first[1:drawn])
    figure = Figure((7, 5), layout="constrained")
    axes = figure.subplots()
    axes.add_collection(LineCollection(lines, linewidths=0.5, alpha=max(0.15, drawn**-0.3)))
    axes.set(xlim=(0, box.width_metres / 1000), ylim=(0, box.height_metres / 1000), aspect=1)
    axes.set(xlabel="Kilometres east", ylabel="Kilometres north")
    return picture(formats.count(drawn, "track"), figure, wide=True)


def _maps(title: str, real: Floats, synthetic: Floats, box: Box) -> Plot:
    figure, side = Figure((8, 3.4), layout="constrained"), round(len(real) ** 0.5)
    norm = PowerNorm(0.5, 0, max(real.max(), synthetic.max()))
    pair = figure.subplots(1, 2)
    for axes, name, shares in zip(pair, ("Real", "Synthetic"), (real, synthetic), strict=True):
        extent = (0, box.width_metres, 0, box.height_metres)
        image = axes.imshow(
            shares.reshape(side, side), "Blues", norm, origin="lower", extent=extent
        )
        axes.set(title=name, xticks=[], yticks=[])
    figure.colorbar(image, ax=pair, label="Share")
    return picture(title, figure, wide=True)


def _paths(real: TripDistributions, synthetic: TripDistributions) -> Table:
    rows = [
        (
            _path(path, END_SIDE),
            formats.percent(rate),
            formats.percent(synthetic.paths[path]) if path in synthetic.paths else "less common",
        )
        for path, rate in list(real.paths.items())[:_LISTED]
    ]
    caption = f"On a {END_SIDE} by {END_SIDE} grid. {_CELLS}"
    return Table(["Path", "Of real trips", "Of synthetic trips"], rows, caption)


def _path(cells: tuple[int, ...], side: int) -> str:
    return " to ".join(f"({cell % side}, {cell // side})" for cell in cells)
