"""Heat maps: accuracy on the Gowalla check-ins, censoring, and speed on 10M points."""

import io
import json
import os
from functools import partial
from statistics import fmean

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.harness import REFERENCE, main, peak_memory, report, running_service, seconds
from tests.support.local_release import RecordingMeter, meter_for
from veilstat.core.spatial.boxes import Box
from veilstat.core.spatial.tilings import Grid
from veilstat.dp.heatmaps.checks.quality import score
from veilstat.dp.heatmaps.mechanism import release_maps
from veilstat.dp.heatmaps.plans import MapDesign
from veilstat.privacy.contributions import ContributionBound
from veilstat.privacy.meter import ALL
from veilstat.privacy.plan.terms import GRID

RUNS = int(os.environ.get("RUNS", 5))
POINTS = int(os.environ.get("POINTS", 10**7))

GOWALLA = REFERENCE / "data" / "gowalla_nyc.tsv.gz"
NAMES = ["user", "at", "lat", "lon", "venue"]
MANHATTAN, CITY = [-74.05, 40.69, -73.892, 40.81], [-74.27, 40.48, -73.69, 40.92]
YEAR = {"column": "at", "start": "2009-11-01", "end": "2010-11-01", "step": "P1M"}
THRESHOLDS = np.arange(0.5, 12, 0.5)


class Weights:
    def __init__(self, people):
        self.weights = lambda cap: ContributionBound(cap).totals((people * GRID).astype(np.int64))


def truth(bbox, side, monthly=False):
    """Computed apart from the service."""
    west, south, east, north = bbox
    points = pd.read_csv(GOWALLA, sep="\t", names=NAMES, parse_dates=["at"])
    points["frame"] = (
        (points["at"].dt.year - 2009) * 12 + points["at"].dt.month - 11 if monthly else 0
    )
    points = points.query("@west <= lon <= @east and @south <= lat <= @north and 0 <= frame < 12")
    frames = 12 if monthly else 1
    return np.histogramdd(
        points[["frame", "lat", "lon"]].to_numpy(),
        bins=(frames, side, side),
        range=[(0, frames), (south, north), (west, east)],
        weights=1 / points.groupby("user")["user"].transform("size"),
    )[0]


def gowalla(service):
    owner = service.new_caller("curator")
    return owner, owner.upload(GOWALLA, names=NAMES, policy={"privacy_unit": "user"})


def body(bbox, side, **fields):
    where = {"latitude": "lat", "longitude": "lon", "bbox": bbox, "grid": [side, side]}
    return where | {"epsilon": 1, "fresh": True} | fields


def released(owner, name, shape, request):
    cells = pd.read_csv(io.BytesIO(owner.geo.heatmap(name, **request).read("cells.csv")))
    maps = np.zeros(shape)
    maps[cells["frame"], cells["row"], cells["column"]] = cells["value"]
    return maps


def l1_error(exact, maps):
    return np.abs(maps.clip(0) / maps.clip(0).sum() - exact / exact.sum()).sum()


def alone(people, meter):
    design = MapDesign(np.ones(people.shape[1:], bool), len(people), "adaptive", 1)
    return release_maps(Weights(people), design, meter).values


def maps():
    """Each threshold is tried on the same draws, and the best for each measure is the rival."""
    with running_service() as service:
        owner, name = gowalla(service)
        for title, bbox, side in (("Manhattan", MANHATTAN, 64), ("City", CITY, 128)):
            exact, grid = truth(bbox, side), Grid(Box(*bbox), side, side)
            draws = {
                method: [
                    released(owner, name, exact.shape, body(bbox, side, method=method))
                    for _ in range(RUNS)
                ]
                for method in ("adaptive", "plain")
            }
            errors = partial(mean_errors, exact, grid)
            ours, plain = errors(draws["adaptive"]), errors(draws["plain"])
            cut = {t: [np.where(m > t, m, 0) for m in draws["plain"]] for t in THRESHOLDS}
            best = (
                min(errors(cut[t])[0] for t in THRESHOLDS[3:14:2]),
                min(fmean(l1_error(exact, m) for m in cut[t]) for t in THRESHOLDS),
            )
            measures = (("earth mover's distance, m", 1 / 8, ".0f"), ("L1 error", 0.65, ".3f"))
            for (what, most, form), a, p, b in zip(measures, ours, plain, best, strict=True):
                figures = f"{a:{form}}, plain {p:{form}} ({a / p:.3f}), threshold {b:{form}}"
                report(f"{title}: {what}", figures, f"<= {most} and best", a <= most * p and a < b)


def mean_errors(exact, grid, draws):
    scores = [score(exact, draw, grid.present, grid.spacing_metres) for draw in draws]
    return fmean(s.earth_movers_distance for s in scores), fmean(s.l1_error for s in scores)


def frames():
    """A person's weight is split among the frames, so each frame alone may take all of epsilon."""
    with running_service() as service:
        owner, name = gowalla(service)
        for title, bbox, side in (("Manhattan", MANHATTAN, 64), ("City", CITY, 128)):
            exact, request = truth(bbox, side, monthly=True), body(bbox, side, time=YEAR)
            together = fmean(
                l1_error(exact, released(owner, name, exact.shape, request)) for _ in range(RUNS)
            )
            apart = fmean(
                l1_error(exact, np.concatenate([alone(f[None], meter_for()) for f in exact]))
                for _ in range(RUNS)
            )
            gain = 1 - together / apart
            figures = f"{together:.3f}, each alone {apart:.3f} ({gain:.0%} lower)"
            report(f"{title}, twelve frames: L1 error", figures, ">= 15% lower", gain >= 0.15)


def censoring():
    ring = [[-73.99, 40.755], [-73.98, 40.755], [-73.98, 40.762], [-73.99, 40.762]]
    site = {"type": "Polygon", "coordinates": [ring]}
    with running_service() as service:
        owner, name = gowalla(service)
        audit = owner.geo.audit(name, **body(MANHATTAN, 64, censor=site, people=100)).result
    same = audit["values_unchanged"]
    report("100 people planted: values before noise the same", json.dumps(same), "true", same)
    for title, findings, leaks in (
        ("Release", audit, False),
        ("Leaky control", audit["control"], True),
    ):
        for attack in findings["attacks"]:
            figures = f"AUC {attack['auc']:.2f}, recovered {attack['recovered']:.0%}"
            report(f"{title}: {attack['attack']}", figures)
        flagged = findings["leaks"]
        report(f"{title}: flagged", json.dumps(flagged), json.dumps(leaks), flagged == leaks)


EXACT_BINNING = """
WITH inside AS (
    SELECT "user", floor((epoch("at") - epoch(TIMESTAMP '2020-01-01')) / 3600)::INT AS frame,
           floor((lat - 50) * 128)::INT AS y, floor((lon - 10) * 128)::INT AS x
    FROM points
    WHERE lat >= 50 AND lat < 51 AND lon >= 10 AND lon < 11
      AND "at" >= '2020-01-01' AND "at" < '2020-01-02'
), weights AS (SELECT "user", 1 / count(*) AS weight FROM inside GROUP BY "user")
SELECT frame, y, x, sum(weight) AS value FROM inside JOIN weights USING ("user") GROUP BY ALL
"""


def speed():
    """A hundred points a person, around twenty centres, over one day."""
    random = np.random.default_rng(0)
    centres = random.uniform([50.1, 10.1], [50.9, 10.9], (20, 2))
    lat, lon = random.normal(centres[random.integers(0, 20, POINTS)], 0.06).T
    at = np.datetime64("2020-01-01") + random.integers(0, 86400, POINTS).astype("timedelta64[s]")
    table = pa.table(
        {"user": random.integers(0, POINTS // 100, POINTS), "at": at, "lat": lat, "lon": lon}
    )

    with duckdb.connect() as connection:
        connection.from_arrow(table).create("points")
        binning = seconds(lambda: connection.sql(EXACT_BINNING).to_arrow_table())
        cells = connection.sql(EXACT_BINNING).df()
    exact = np.zeros((24, 128, 128))
    exact[cells["frame"], cells["y"], cells["x"]] = cells["value"]
    alone(exact, recorder := meter_for(kind=RecordingMeter))
    measured = np.concatenate([vector for vector, *_ in recorder.records])
    sampling = seconds(
        lambda: meter_for().noise(ContributionBound(1).totals(measured), ALL), warm_up=False
    )

    day = {"column": "at", "start": "2020-01-01", "end": "2020-01-02", "step": "PT1H"}
    with running_service() as service:
        owner = service.new_caller("curator")
        name = owner.upload(table, policy={"privacy_unit": "user"})
        with peak_memory(service) as peak:
            ours = seconds(
                lambda: owner.geo.heatmap(name, **body([10, 50, 11, 51], 128, time=day)).wait()
            )
    allowed = 3 * binning + sampling
    report("DuckDB's exact weighted binning", f"{binning:.2f} s")
    report(f"The sampler, for {len(measured):,} cells", f"{sampling:.2f} s")
    title = f"{POINTS:,} points, 24 frames of 128 x 128, with files"
    report(title, f"{ours:.2f} s", f"<= {allowed:.2f} s", ours <= allowed)
    report("Peak memory", f"{peak['gigabytes']:.2f} GB", "< 4 GB", peak["gigabytes"] < 4)


if __name__ == "__main__":
    main(maps, frames, censoring, speed)
