"""Runs a parser in a process of its own.

The readers of workbooks and statistical files are native code that holds a whole file in memory,
and ends the process if it cannot. That process must not be the server.
"""

import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import TypeVar, cast

from veilstat.core.disk import is_disk_full
from veilstat.core.errors import InvalidRequest, TooLarge, VeilstatError
from veilstat.engines.settings import EngineSettings

Result = TypeVar("Result")


def run_apart(convert: Callable[[], Result], kind: str, settings: EngineSettings) -> Result:
    """Call `convert`, which must be picklable, within the memory and time that a job has."""
    try:
        child = subprocess.run(  # noqa: S603
            [sys.executable, "-P", "-m", __name__, str(int(settings.job_memory))],
            input=pickle.dumps(convert),
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # a parser's complaints may quote the data
            timeout=settings.job_seconds,
            check=True,
        )
    except subprocess.TimeoutExpired:
        raise TooLarge(f"The {kind} file takes too long to read. Save it as CSV.") from None
    except subprocess.CalledProcessError:
        raise InvalidRequest(
            f"The {kind} file is damaged, has a password, or needs more than "
            f"{settings.job_memory.human_readable()} of memory. Save it again, or as CSV.",
            field="file",
        ) from None
    outcome = pickle.loads(child.stdout)  # noqa: S301
    if isinstance(outcome, VeilstatError | OSError):
        raise outcome
    return cast(Result, outcome)


def _serve(memory: int) -> None:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        outcome = pickle.load(sys.stdin.buffer)()  # noqa: S301
    except VeilstatError as refusal:
        outcome = refusal
    except OSError as error:
        if not is_disk_full(error):
            raise
        outcome = error
    pickle.dump(outcome, sys.stdout.buffer)


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
