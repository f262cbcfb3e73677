"""`veilstat serve` and `veilstat worker`. Imports are late, so that other commands start fast."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from app.settings import Settings

commands = typer.Typer()

DataDir = Annotated[
    Path, typer.Option(envvar="VEILSTAT_DATA_DIR", help="Where rows, state and results are kept.")
]
_DEFAULT_DATA_DIR = Path("veilstat-data")


@commands.command()
def serve(
    host: str = "127.0.0.1",
    port: int = 8000,
    data_dir: DataDir = _DEFAULT_DATA_DIR,
    workers: Annotated[int, typer.Option(min=1, help="Processes that serve requests.")] = 1,
) -> None:
    """Migrate the database and run the service, with its job workers."""
    import uvicorn

    from app.worker import job_workers

    settings = _prepared(data_dir)
    typer.echo(f"Veilstat is starting at http://{host}:{port}, with its API at /docs.")
    with job_workers(settings):
        uvicorn.run(
            "app.main:create_app",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            log_config=None,
            access_log=False,  # it would hold devices' addresses
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=30,
            timeout_worker_healthcheck=60,
        )


@commands.command()
def worker(data_dir: DataDir = _DEFAULT_DATA_DIR) -> None:
    """Run jobs for a service that has the same data directory and database."""
    from app.worker import run_workers

    run_workers(_prepared(data_dir))


def _prepared(data_dir: Path) -> "Settings":
    from pydantic import ValidationError

    from app.errors import Unavailable
    from app.logs import configure_logs
    from app.settings import Settings
    from app.startup import prepare

    os.environ["VEILSTAT_DATA_DIR"] = str(data_dir.resolve())  # for the child processes too
    configure_logs()
    try:
        settings = Settings()
        admin_key = prepare(settings)
    except ValidationError as error:
        fault = error.errors()[0]
        raise SystemExit(f"VEILSTAT_{str(fault['loc'][0]).upper()}: {fault['msg']}.") from None
    except Unavailable as error:
        raise SystemExit(f"The database cannot be opened: {error.__cause__}") from None
    if admin_key is not None:
        typer.echo(f"The admin's key, shown this once: {admin_key}")
    return settings
