"""Local DP: ingestion beside a bare FastAPI route, decoding beside pure-ldp, and accuracy."""

import json
import statistics
import time
from dataclasses import asdict

import numpy as np
import pandas as pd

from benchmarks.harness import (
    REFERENCE,
    ROOT,
    main,
    python_peer,
    report,
    run_peer,
    running_service,
    seconds,
)
from benchmarks.load import ROUNDS, bare_server, requests_per_second
from tests.support.service import unique_name
from tests.veilstat.dp.ldp.fleet import SHIFT_DAY, live_a_month
from tests.veilstat.dp.ldp.populations import (
    PAPER,
    best_known_variance,
    coverage,
    l1_error,
    names,
    one_time_rappor,
    rappor_tally,
    sparse_shares,
    trials,
    wave_tally,
)
from veilstat.dp.ldp.design import usual_width
from veilstat.dp.ldp.numbers import USUAL_QUANTILES, decode_numbers
from veilstat.dp.ldp.simulation import SimulatedDevices, zipf_shares
from veilstat_client.randomizers import Dictionary, SquareWave

PEER_SCRIPTS = ROOT / "benchmarks" / "peers"
RR = Dictionary("rr", 1, names(100))


def ingestion():
    with running_service(job_workers=0) as service, bare_server() as bare_url:
        for label, randomizer in (("Randomized response", RR), ("RAPPOR", PAPER)):
            created = _create(service, randomizer)
            url = f"{service.url}/v1/collections/{created['name']}/reports"
            crowd = SimulatedDevices(randomizer, RR.values, seed=0)
            as_devices_do = {"window": int(time.time()), "windows_late": 0}
            one, many = (
                json.dumps(next(crowd.batches(size)) | as_devices_do) for size in (1, 100_000)
            )
            rates = [
                [
                    requests_per_second(service, target, created["report_key"], one)
                    for target in (f"{bare_url}/async", url)
                ]
                for _ in range(ROUNDS)
            ]
            bare, single = map(statistics.median, zip(*rates, strict=True))
            measured = f"{single:,.0f}/s, bare route {bare:,.0f}/s: {single / bare:.2f}x"
            report(f"{label}, single reports", measured, "at least 0.7x", single >= 0.7 * bare)

            def send(url=url, many=many):
                headers = {"Idempotency-Key": unique_name("n"), "Content-Type": "application/json"}
                service.admin.http.post(url, content=many, headers=headers).raise_for_status()

            rate = 100_000 / seconds(send, repeats=9)
            measured = f"{rate:,.0f} reports/s: {rate / bare:,.0f}x"
            report(f"{label}, batches of 100,000", measured, "at least 100x", rate >= 100 * bare)


def decoding():
    rappor = one_time_rappor(3)
    # Later versions of xxhash refuse the text that pure-ldp hashes.
    python = python_peer("pure_ldp", "pure-ldp==1.2.0", "xxhash<4", "scikit-learn", "statsmodels")
    peer = run_peer(python, PEER_SCRIPTS / "pure_ldp_rappor.py", rappor.f, 1000)
    report("pure-ldp, 1,000 candidates", f"{peer['seconds']:.2f} s, L1 error {peer['l1']:.3f}")
    with running_service(job_workers=0) as service:
        for size in (1000, 10_000):
            name, values, shares = _create(service, rappor)["name"], names(size), zipf_shares(size)
            tally = rappor_tally(rappor, values, shares, 10**6, np.random.default_rng(0))
            np.savetxt(file := service.folder / "counts.csv", tally.counts, "%d", ",")
            service.admin.collections.import_reports(name, file, kind="counts", client="veilstat")

            def decode(name=name, values=values):
                return service.admin.collections.estimates(name, candidates=values)["estimates"]

            took, error = seconds(decode), np.abs([e["share"] for e in decode()] - shares).sum()
            what, measured = f"Veilstat, {size:,} candidates", f"{took:.2f} s, L1 error {error:.3f}"
            if size == 1000:
                gain = peer["seconds"] / took
                report(what, f"{measured}: {gain:.0f}x", "10x faster", gain >= 10)
            else:
                report(what, measured)


def accuracy():
    """Means over simulated populations of a million, with the decoder called directly."""
    targets = {("RAPPOR", 100, 1): 0.17, ("RAPPOR", 1000, 3): 0.29, ("rr", 100, 1): 0.27}
    for mechanism in ("RAPPOR", "rr", "oue"):
        for size, epsilon in ((100, 1), (100, 3), (1000, 1), (1000, 3)):
            randomizer = one_time_rappor(epsilon)
            if mechanism != "RAPPOR":
                randomizer = Dictionary(mechanism, epsilon, names(size))
            shares = zipf_shares(size)
            results = trials(randomizer, shares, 200 if size == 100 else 40)
            most = targets.get((mechanism, size, epsilon), np.inf)
            _report_accuracy(
                f"{mechanism}, Zipf, {size:,} values, epsilon {epsilon}", results, shares, most
            )

    shares = sparse_shares()
    results = trials(PAPER, shares, 200)
    _report_accuracy("RAPPOR, Sparse", results, shares)
    detected = np.array([one.detected for one in results])
    found, false = detected.sum(axis=1).mean(), detected[:, shares == 0].sum() / detected.sum()
    measured, met = f"{found:.1f} detected, {false:.1%} false", found >= 42 and false <= 0.05
    report("RAPPOR, Sparse", measured, "42 or more, 5% at most", met)

    # Google's decoder, which needs R, keeps least-squares estimates that pass a test, as this does.
    kept = [one.detected * (one.low + one.high) / 2 for one in results]
    error = np.abs(kept - shares).sum(axis=1).mean()
    report("Sparse, detected values only and unshrunk", f"L1 error {error:.3f}")

    shares = zipf_shares(100)
    for label, randomizer in (("RAPPOR", PAPER), ("rr", RR)):
        results = trials(randomizer, shares, 100, devices=10**5, windows=30)
        _report_accuracy(f"{label}, the same 100,000 devices in 30 windows", results, shares)
    results = trials(one_time_rappor(3), shares, 100, listed=slice(1, None, 2))
    _report_accuracy("RAPPOR, every other value not a candidate", results, shares[1::2])


def numbers():
    """Real and made-up columns, with 30,000 devices. The peers' errors come from formulas."""
    people = pd.read_csv(REFERENCE / "data" / "acs_national2019.csv", na_values="N")
    columns = {
        "Age": (people["AGEP"].to_numpy(), (0, 100)),
        "Income": (people["PINCP"].dropna().clip(0, 300_000).to_numpy(), (0, 300_000)),
    }
    random, devices = np.random.default_rng(0), 30_000
    made_up = {
        "All on a bound": np.zeros(1),
        "99% on a bound": np.append(np.zeros(9900), np.linspace(0, 100, 100)),
        "A bell in the middle": np.random.default_rng(1).normal(50, 12, 10_000).clip(0, 100),
    }
    columns |= {label: (column, (0, 100)) for label, column in made_up.items()}
    for label, (column, bounds) in columns.items():
        for epsilon in (0.5, 1, 2, 4):
            wave, what = (
                SquareWave(epsilon, bounds, usual_width(epsilon)),
                f"{label}, epsilon {epsilon}",
            )
            tallies = [wave_tally(wave, column, devices, random) for _ in range(400)]
            error, covered, _ = _scores(
                [decode_numbers(wave, one, [])[0] for one in tallies], column.mean()
            )
            best = np.sqrt((best_known_variance(epsilon, bounds, column) + column.var()) / devices)
            measured = f"RMSE {error:.3g}: {error / best:.2f}x; coverage {covered:.1%}"
            report(f"{what}: mean", measured, "at most 1.1x", error <= 1.1 * best)
            if label in made_up:
                continue
            medians = [decode_numbers(wave, one, [0.5])[1][0] for one in tallies[:40]]
            error, covered, width = _scores(medians, np.median(column))
            report(
                f"{what}: median", f"RMSE {error:.3g}; coverage {covered:.0%}, width {width:.3g}"
            )


def _scores(estimates, truth):
    """The RMSE, and the intervals' coverage and mean width."""
    values, low, high = np.transpose([(one.value, one.low, one.high) for one in estimates])
    return (
        np.sqrt(np.mean((values - truth) ** 2)),
        np.mean((low <= truth) & (truth <= high)),
        np.mean(high - low),
    )


def month():
    """3,000 devices of the Python library whose values shift on day 15, and a real service."""
    random, devices, features = np.random.default_rng(0), 3000, np.array(names(10))

    def texts(shares):
        held = random.choice(features, devices, p=shares)
        return held.tolist(), (held[:, None] == features).mean(axis=0)

    def sets(shares):
        held = random.random((devices, len(features))) < 2 * shares
        held &= held.cumsum(axis=1) <= 4
        return [features[row].tolist() for row in held], held.mean(axis=0)

    def durations(shares):
        held = random.lognormal(3 + 4 * shares[0], 0.8, devices).clip(0, 600)
        return held.tolist(), np.array([held.mean(), *np.quantile(held, USUAL_QUANTILES)])

    listed = {"values": features.tolist()}
    kinds = [(texts, listed), (sets, listed | {"most_items": 4}), (durations, {"bounds": [0, 600]})]
    with running_service(job_workers=0) as service:
        for population, design in kinds:
            (before, early), (after, late) = map(
                population, (zipf_shares(10), zipf_shares(10)[::-1])
            )
            name = population.__name__
            points = live_a_month(
                service.admin.collections, name, before, after, epsilon=2, **design
            )
            covered = [
                row["low"] <= truth <= row["high"]
                for day, point in enumerate(points)
                for row, truth in zip(
                    point["estimates"] or [point["mean"], *point["quantiles"]],
                    late if day >= SHIFT_DAY else early,
                    strict=True,
                )
            ]
            reports = sum(point["reports"] for point in points)
            measured = f"{sum(covered)} of {len(covered)} intervals: {np.mean(covered):.1%}"
            report(
                f"A month of {name}, {reports:,} reports",
                measured,
                "about 95% or more",
                np.mean(covered) >= 0.93,
            )


def _report_accuracy(what, results, shares, most=np.inf):
    error, covered = l1_error(results, shares), coverage(results, shares)
    target = "93 to 98%" if most == np.inf else f"{most}; 93 to 98%"
    met = error <= most and 0.93 <= covered <= 0.98
    report(what, f"L1 error {error:.3f}, coverage {covered:.1%}", target, met)


def _create(service, randomizer):
    design = asdict(randomizer) if randomizer is RR else {"rappor": asdict(randomizer)}
    return service.admin.collections.create(unique_name("poll"), **design)


if __name__ == "__main__":
    main(ingestion, decoding, accuracy, numbers, month)
