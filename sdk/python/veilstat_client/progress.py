"""A progress bar that needs no library, for terminals and notebooks."""

import sys

from veilstat_client.jobs import Job

_BAR_WIDTH = 24
_STAGE_WIDTH = 44


def progress_bar(job: Job) -> None:
    """Use it as `job.wait(on_progress=progress_bar)`."""
    share = job.state["progress"]
    bar = ("#" * round(share * _BAR_WIDTH)).ljust(_BAR_WIDTH, "-")
    stage = (job.state["stage"] or job.status)[:_STAGE_WIDTH].ljust(_STAGE_WIDTH)
    end = "\n" if job.has_ended else ""
    print(f"\r[{bar}] {share:4.0%} {stage}", end=end, file=sys.stderr, flush=True)
