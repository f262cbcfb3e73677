"""Following jobs, and fetching their files."""

import errno
import filecmp
import math
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import httpx

from veilstat_client.errors import Unreachable, VeilstatError, refusal_from
from veilstat_client.transport import Json, Resource, Transport, given, path

if TYPE_CHECKING:
    import pandas
    import pyarrow

_PROGRESS_WAIT_SECONDS = 1
_LONGEST_WAIT_SECONDS = 20


class JobFailed(VeilstatError):
    """The job failed or was cancelled. `code` is a stable name for the cause."""

    def __init__(self, job: "Job") -> None:
        super().__init__(job.state["error"])
        self.job = job
        self.code: str = job.state["error_code"]


class JobTimeout(VeilstatError):
    """The wait ran out. The job goes on, and can be waited for again."""


class Job:
    """A job on the service. `state` is the service's latest answer about it."""

    def __init__(self, transport: Transport, state: Json) -> None:
        self._transport = transport
        self.state = state
        self.replayed = bool(state["replayed"])
        """Whether the request got a job that had been paid for earlier, and cost nothing."""

    @classmethod
    def start(cls, transport: Transport, route: str, **options: Any) -> Self:
        return cls(transport, transport.json("POST", route, **options))

    def __repr__(self) -> str:
        return f"<Job {self.id} {self.state['kind']} {self.status}>"

    @property
    def id(self) -> str:
        return str(self.state["id"])

    @property
    def status(self) -> str:
        return str(self.state["status"])

    @property
    def has_ended(self) -> bool:
        return self.status not in ("queued", "running")

    @property
    def result(self) -> Json:
        """Waits for the job if need be."""
        return dict(self.wait().state["result"])

    @property
    def files(self) -> list[str]:
        """Waits for the job if need be."""
        return list(self.wait().state["files"])

    def refresh(self, *, wait: int = 0) -> Self:
        """Fetch the state, letting the service hold its answer for up to `wait` seconds."""
        patience = self._transport.http.timeout.read
        state = self._transport.json(
            "GET",
            path("jobs", self.id),
            headers={"Prefer": f"wait={wait}"},
            timeout=patience and patience + wait,
        )
        self.state = state | {"replayed": self.replayed}
        return self

    def wait(
        self, *, timeout: float = math.inf, on_progress: Callable[[Self], None] | None = None
    ) -> Self:
        """Return once the job is done. Raises `JobFailed` or `JobTimeout` otherwise."""
        deadline = time.monotonic() + timeout
        longest = _PROGRESS_WAIT_SECONDS if on_progress else _LONGEST_WAIT_SECONDS
        while True:
            if on_progress:
                on_progress(self)
            if self.status == "done":
                return self
            if self.has_ended:
                raise JobFailed(self)
            if (left := deadline - time.monotonic()) <= 0:
                raise JobTimeout(f"Job {self.id} is still {self.status} after {timeout:g} seconds.")
            self.refresh(wait=math.ceil(min(left, longest)))

    def cancel(self) -> Self:
        """Stop the job. Its charge, if it has one, stands."""
        self._transport.json("POST", path("jobs", self.id, "cancel"))
        return self.refresh()

    def read(self, name: str) -> bytes:
        """One of the job's files, in memory. Waits for the job if need be."""
        return self._transport.request("GET", self.wait()._file_route(name)).content

    def to_arrow(self, name: str = "data.csv") -> "pyarrow.Table":
        """One of the job's CSV files, with types and without its guards against formulas."""
        from veilstat_client.result_tables import read_table

        content = self.read(name)
        return read_table(content, self.state["column_types"].get(name, {}))

    def to_frame(
        self, name: str = "data.csv", *, like: "pandas.DataFrame | None" = None
    ) -> "pandas.DataFrame":
        """The same for pandas. A column that is categorical in `like` is so in the result."""
        import pandas
        import pyarrow

        nullable = {pyarrow.int64(): pandas.Int64Dtype(), pyarrow.bool_(): pandas.BooleanDtype()}
        frame = self.to_arrow(name).to_pandas(types_mapper=nullable.get)
        for column, kind in like.dtypes.items() if like is not None else ():
            if column in frame and isinstance(kind, pandas.CategoricalDtype):
                fits = frame[column].dropna().isin(kind.categories).all()
                frame[column] = frame[column].astype(kind if fits else "category")
        return frame

    def download(self, name: str, target: str | os.PathLike[str]) -> Path:
        """Save one file, whole or not at all, for your user alone. `target` may be a folder."""
        route = self.wait()._file_route(name)
        is_folder = Path(target).is_dir() or os.fspath(target).endswith(("/", os.sep))
        file = Path(target, Path(name).name if is_folder else "")
        file.parent.mkdir(parents=True, exist_ok=True)
        descriptor, partial = tempfile.mkstemp(dir=file.parent, prefix=f".{file.name}.")
        try:
            with (
                os.fdopen(descriptor, "wb") as sink,
                self._transport.http.stream("GET", route) as reply,
            ):
                if not reply.is_success:
                    reply.read()
                    raise refusal_from(reply)
                sink.writelines(reply.iter_bytes())
            return Path(partial).replace(file)
        except httpx.TransportError as error:
            raise Unreachable(f"The download of {name} broke off: {error}") from error
        finally:
            Path(partial).unlink(missing_ok=True)

    def download_all(
        self,
        folder: str | os.PathLike[str],
        names: Sequence[str] | None = None,
        *,
        overwrite: bool = False,
    ) -> list[Path]:
        """Save the job's files, or those in `names`, in a folder that is made if need be.

        Files named `private-*` undo the protection, so they go to a subfolder `private`. If a
        different file is in the way of one, nothing is saved and `FileExistsError` is raised.
        """
        files = {
            name: Path(folder, "private" if name.startswith("private-") else "", Path(name).name)
            for name in names or self.files
        }
        for name, file in files.items():
            if file.exists() and not overwrite and not self._is_saved_as(name, file):
                fix = "A different file is there. Choose another folder, or pass overwrite=True"
                raise FileExistsError(errno.EEXIST, fix, str(file))
        for file in files.values():
            Path(folder).mkdir(parents=True, exist_ok=True)
            file.parent.mkdir(mode=0o700, exist_ok=True)
        return [self.download(name, file) for name, file in files.items()]

    def _is_saved_as(self, name: str, file: Path) -> bool:
        with tempfile.TemporaryDirectory(dir=file.parent, prefix=".") as scratch:
            return filecmp.cmp(self.download(name, scratch), file, shallow=False)

    def _file_route(self, name: str) -> str:
        return path("jobs", self.id, "files", name)


class Jobs(Resource):
    def get(self, job_id: str) -> Job:
        return Job(self._transport, self._transport.json("GET", path("jobs", job_id)))

    def list(
        self, *, status: str | None = None, kind: str | None = None, dataset: str | None = None
    ) -> Iterator[Json]:
        """Your jobs, newest first and without their results."""
        filters = given(status=status, kind=kind, dataset=dataset)
        return self._transport.pages(path("jobs"), "jobs", **filters)

    def cancel(self, job_id: str) -> Json:
        return self._transport.json("POST", path("jobs", job_id, "cancel"))

    def delete(self, job_id: str) -> Json:
        """Stop a job and delete its result and files. A paid job is for its data's owner."""
        return self._transport.json("DELETE", path("jobs", job_id))
