"""Many small appends, and very wide tables. VERSIONS_APPENDS and VERSIONS_COLUMNS set the sizes."""

import os
import random
import time

from benchmarks.harness import main, report, running_service, seconds

APPENDS = int(os.environ.get("VERSIONS_APPENDS", 1500))
COLUMNS = int(os.environ.get("VERSIONS_COLUMNS", 4000))


def batch(draw):
    rows = (
        f"{draw.randrange(10**6)},2026-03-{draw.randint(1, 28):02} {draw.randrange(24):02}:15:00,"
        f"{draw.uniform(0, 200):.2f},region {draw.randrange(40)}\n"
        for _ in range(11)
    )
    return "user,at,amount,region\n" + "".join(rows)


def appends():
    """All of the data directory counts: the rows, the database and its log."""
    draw = random.Random(1)
    with running_service(job_workers=0) as service:
        file, datasets = service.folder / "batch.csv", service.admin.datasets
        sent = file.write_text(batch(draw))
        name, start = service.admin.upload(file), time.perf_counter()
        for _ in range(APPENDS):
            sent += file.write_text(batch(draw))
            datasets.add_version(name, file, mode="append")
        each = (time.perf_counter() - start) / APPENDS
        files = service.files()
        taken, allowed = sum(one.stat().st_size for one in files), 10 * sent + 5e6
        for version in (1, APPENDS // 2, APPENDS + 1):
            [users] = datasets.profile(name, columns=["user"], version=version)["columns"]
            found = sum(one["rows"] for one in users["histogram"] + users["commonest"])
            assert found == 11 * version
    report(
        f"{APPENDS:,} appends, {sent / 1e6:.2f} MB in all",
        f"{taken / 1e6:.1f} MB in {len(files)} files, {1000 * each:.0f} ms each",
        f"at most {allowed / 1e6:.1f} MB",
        taken <= allowed,
    )


def profile():
    """The target is a third of the time that version 0.1.0 takes on the same tables."""
    draw = random.Random(1)
    kinds = (
        lambda: str(draw.randrange(5)),
        lambda: str(draw.randrange(10**5)),
        lambda: f"{draw.gauss(50, 10):.2f}",
        lambda: f"region {draw.randrange(40)}",
    )
    with running_service(job_workers=0) as service:
        for rows in (3, 5000):
            lines = [",".join(f"q{n}" for n in range(COLUMNS))]
            lines += [",".join(kinds[n % 4]() for n in range(COLUMNS)) for _ in range(rows)]
            file = service.folder / "wide.csv"
            file.write_text("\n".join(lines))
            name = service.admin.upload(file)
            taken = seconds(
                lambda name=name: service.admin.datasets.profile(name), repeats=1, warm_up=False
            )
            report(f"Profile {COLUMNS:,} columns of {rows:,} rows", f"{taken:.2f} s")


if __name__ == "__main__":
    main(appends, profile)
