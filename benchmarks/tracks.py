"""Synthetic tracks against a noisy Markov chain, 10M points, and locations from devices."""

import os
from statistics import fmean

import numpy as np
import pandas as pd

from benchmarks.commuters import BBOX, commuters, markov_chain
from benchmarks.geo import CITY, GOWALLA, MANHATTAN, NAMES, truth
from benchmarks.harness import main, peak_memory, report, running_service, seconds
from veilstat.core.spatial.boxes import Box
from veilstat.core.spatial.tilings import Grid
from veilstat.dp.heatmaps.checks.transport import earth_movers_distance
from veilstat.dp.heatmaps.locations import cell_shares
from veilstat.dp.ldp.simulation import SimulatedDevices
from veilstat.dp.ldp.staircase import usual_steps
from veilstat.dp.ldp.tally import Tally
from veilstat.dp.trajectories import scores
from veilstat.dp.trajectories.quality import read_tracks
from veilstat.dp.trajectories.trips import cut_into_trips, to_plane
from veilstat_client.cells import CellGrid
from veilstat_client.randomizers import Dictionary, Staircase

RUNS = int(os.environ.get("RUNS", 3))
PEOPLE = int(os.environ.get("PEOPLE", 100_000))
POINTS = int(os.environ.get("POINTS", 10**7))

TRACKS = 20_000
SIDES = (4, 6, 8, 12, 16, 24)
# The goal for flows is on the 6 by 6 grid. The others show how a chain does off its own grid.
FLOW_SIDES = (5, 6, 7, 8)
GOALS = ("lengths", "flows, 6 by 6")
MEASURES = (*GOALS, "flows, mean of four grids")
POLICY = {"privacy_unit": "user"}


def body(bbox, **fields):
    points = {"latitude": "lat", "longitude": "lon", "time": {"column": "at"}, "bbox": bbox}
    return points | {"epsilon": 1, "fresh": True, "tracks": TRACKS} | fields


def real_trips(points, box):
    inside = points["lon"].between(box.west, box.east) & points["lat"].between(box.south, box.north)
    points = points[inside].sort_values(["user", "at", "lat", "lon"])
    moments = points["at"].dt.as_unit("s").astype("int64").to_numpy()
    positions = to_plane(box, points["lon"].to_numpy(), points["lat"].to_numpy())
    return cut_into_trips(points["user"].to_numpy(), moments, positions, 4 * 3600)


def between_halves(real, box, random):
    """How far the 6 by 6 flows of two random halves of the people differ, with no noise at all."""
    people = np.unique(real.units, return_inverse=True)[1]
    half = (random.random(people.max() + 1) < 0.5)[people]
    return scores.divergence(*(scores.flow_shares(real.points(p), box, 6) for p in (half, ~half)))


def compare(title, points, bbox):
    """The chain is tried on six grids, and the best for each measure is the rival."""
    box, random = Box(*bbox), np.random.default_rng()
    real = real_trips(points, box)
    bands = scores.bands_for(real)

    def shares(trips):
        flows = [scores.flow_shares(trips, box, side) for side in FLOW_SIDES]
        return [scores.profile(trips, box, bands).trip_lengths, *flows]

    def errors(make):
        draws = [list(map(scores.divergence, wanted, shares(make()))) for _ in range(RUNS)]
        lengths, *flows = np.mean(draws, axis=0)
        return lengths, flows[FLOW_SIDES.index(6)], fmean(flows)

    wanted = shares(real)
    halves = fmean(between_halves(real, box, random) for _ in range(RUNS))
    report(f"{title}: flows, one half of the people against the other", f"{halves:.4f}")
    chains = [
        errors(lambda n=side: markov_chain(real, box, n, TRACKS, 1, random)) for side in SIDES
    ]
    with running_service() as service:
        owner = service.new_caller("curator")
        name, file = owner.upload(points, policy=POLICY), service.data_dir / "tracks.csv"
        for generator in ("ngram", "graph"):

            def released(generator=generator):
                job = owner.geo.tracks(name, **body(bbox, generator=generator))
                file.write_bytes(job.read("tracks.csv"))
                return read_tracks(file, box)

            measures = zip(MEASURES, errors(released), np.min(chains, 0), strict=True)
            for what, ours, chain in measures:
                figures = f"{ours:.4f}, chain {chain:.4f} ({ours / chain:.2f})"
                goal = ("<= 0.5", ours <= chain / 2) if what in GOALS else ()
                report(f"{title}, {generator}: {what}", figures, *goal)


def gowalla():
    points = pd.read_csv(GOWALLA, sep="\t", names=NAMES, parse_dates=["at"])
    compare("Manhattan", points, MANHATTAN)
    compare("City", points, CITY)


def commuting():
    compare(f"{PEOPLE:,} commuters", pd.DataFrame(commuters(PEOPLE, seed=1)), BBOX)


def scale():
    """Each person has 100 points."""
    times = []
    with running_service() as service:
        owner = service.new_caller("curator")
        for points in (POINTS // 4, POINTS):
            name = owner.upload(commuters(points // 100, 25, days=2), policy=POLICY)
            with peak_memory(service) as peak:

                def release(name=name):
                    return owner.geo.tracks(name, **body(BBOX)).result

                times.append(seconds(release, repeats=1, warm_up=not times))
            figures = f"{times[-1]:.1f} s, {peak['gigabytes']:.2f} GB"
            report(f"{points:,} points", figures, "< 4 GB", peak["gigabytes"] < 4)
    growth = times[1] / times[0]
    report("Time for four times the points", f"{growth:.1f} times", "<= 4.4", growth <= 4.4)


def locations():
    """Devices spread as Gowalla's people are. Each mechanism has its own decoder."""
    random = np.random.default_rng()
    for title, bbox, side in (("Manhattan", MANHATTAN, 16), ("City", CITY, 32)):
        exact, grid = truth(bbox, side)[0], CellGrid(tuple(bbox), side, side)
        exact, spacing = exact / exact.sum(), Grid(Box(*bbox), side, side).spacing_metres
        for epsilon, devices in ((1, 10**4), (1, 10**6), (3, 10**5)):
            staircase = Staircase(epsilon, grid, usual_steps(grid.size, epsilon))
            distances = []
            for randomizer in (staircase, Dictionary("rr", epsilon, grid.values)) * RUNS:
                crowd = SimulatedDevices(randomizer, grid.values, random.integers(2**32))
                crowd.shares = [*exact.ravel(), 0]
                reports = np.concatenate([batch["values"] for batch in crowd.batches(devices)])
                found = cell_shares(randomizer, grid, Tally.of_positions(randomizer, reports), 1)
                found = found[:-1].reshape(exact.shape) / found[:-1].sum()
                distances.append(earth_movers_distance(exact, found, *spacing))
            ours, plain = fmean(distances[::2]), fmean(distances[1::2])
            what = f"{title}, {side} by {side}, epsilon {epsilon}, {devices:,} devices"
            report(what, f"{ours:.0f} m, randomized response {plain:.0f} m", "lower", ours < plain)


if __name__ == "__main__":
    main(gowalla, commuting, scale, locations)
