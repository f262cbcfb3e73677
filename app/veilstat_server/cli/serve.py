"""`veilstat serve` and `veilstat worker`. Imports are late, so that other commands start fast."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from veilstat_server.cli.output import print_json

if TYPE_CHECKING:
    from veilstat_server.settings import Settings

commands = typer.Typer()

DataDir = Annotated[
    Path, typer.Option(envvar="VEILSTAT_DATA_DIR", help="Where rows, state and results are kept.")
]
DEFAULT_DATA_DIR = Path("veilstat-data")


@commands.command()
def serve(
    host: str = "127.0.0.1",
    port: int = 8000,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    workers: Annotated[int, typer.Option(min=1, help="Processes that serve requests.")] = 1,
    drain_seconds: Annotated[
        int, typer.Option(min=1, help="How long a shutdown waits for requests in flight.")
    ] = 30,
) -> None:
    """Migrate the database and run the service, with its job workers."""
    import uvicorn

    from veilstat_server.shutdown import watching_supervisor_signals
    from veilstat_server.worker import job_workers

    signals = watching_supervisor_signals() if workers > 1 else nullcontext()
    with _shared_counters(workers), signals, job_workers(settings := _prepared(data_dir)):
        typer.echo(f"Veilstat is starting at http://{host}:{port}, with its API at /docs.")
        uvicorn.run(
            "veilstat_server.main:create_app",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            root_path=settings.root_path,
            log_config=None,
            access_log=False,  # it would hold devices' addresses
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,  # clients and proxies must be the ones to close an idle line
            timeout_graceful_shutdown=drain_seconds,
            timeout_worker_healthcheck=60,
        )


@commands.command()
def worker(data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Run jobs for a service that has the same data directory and database."""
    from veilstat_server.worker import run_workers

    run_workers(_prepared(data_dir))


@commands.command()
def openapi() -> None:
    """Print the OpenAPI document."""
    from veilstat_server.main import create_app

    print_json(create_app().openapi())


@contextmanager
def operating(data_dir: Path) -> Iterator["Settings"]:
    """For a command that opens the state itself: its settings, and its refusals as messages."""
    from pydantic import ValidationError

    from veilstat.core.errors import Unavailable, VeilstatError
    from veilstat_server.logs import configure_logs
    from veilstat_server.settings import Settings

    os.environ["VEILSTAT_DATA_DIR"] = str(data_dir.resolve())  # for the child processes too
    os.umask(0o077)
    configure_logs()
    try:
        settings = Settings()
    except ValidationError as error:
        fault = error.errors()[0]
        raise SystemExit(f"VEILSTAT_{str(fault['loc'][0]).upper()}: {fault['msg']}.") from None
    try:
        yield settings
    except Unavailable as error:
        cause = getattr(error.__cause__, "orig", error)
        raise SystemExit(f"The database is not available: {cause}") from None
    except VeilstatError as error:
        raise SystemExit(error.detail) from None


def _prepared(data_dir: Path) -> "Settings":
    from veilstat_server.startup import prepare

    with operating(data_dir) as settings:
        admin_key = prepare(settings)
    if admin_key is not None:
        typer.echo(f"The admin's key, shown this once: {admin_key}")
    return settings


@contextmanager
def _shared_counters(workers: int) -> Iterator[None]:
    """Several processes keep their metrics in files, on this machine and not in the shared data."""
    os.environ.pop("PROMETHEUS_MULTIPROC_DIR", None)
    if workers == 1:
        yield
        return
    with tempfile.TemporaryDirectory(prefix="veilstat-metrics-") as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        yield
