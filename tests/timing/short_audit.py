"""Runs a few of the timing audit's queries, for a unit with one row, on any checkout's server.

    python -m tests.timing.short_audit --checkout ../veilstat-0.1.0 capped one_person

It exits with 1 if time tells the neighbouring tables apart.
"""

import argparse
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.timing.check_response_times import started
from tests.timing.neighbours import PROBES


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("queries", nargs="+", choices=list(PROBES))
    parser.add_argument("--checkout", type=Path, help="By default, this one.")
    parser.add_argument("--pairs", type=int, default=100)
    options = parser.parse_args()

    probes, has_leaked = {name: PROBES[name] for name in options.queries}, False
    units = {probe.unit for probe in probes.values()}
    with (
        TemporaryDirectory() as folder,
        started(folder, units=units, checkout=options.checkout) as bench,
    ):
        for name, probe in probes.items():
            leaks = bench.leaks(partial(bench.query, probe), [1], options.pairs)
            measures = ", ".join(measure for _, measure in leaks)
            print(f"{name}: leaks by {measures}" if leaks else f"{name}: no leak found")
            has_leaked |= bool(leaks)
    raise SystemExit(has_leaked)


if __name__ == "__main__":
    main()
