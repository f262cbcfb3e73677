"""`veilstat jobs`, and `follow`, with which any command sees its job through."""

import shlex
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal

import typer
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from veilstat_client.jobs import Job
from veilstat_client.transport import Json
from veilstat_server.cli.common import (
    AsJson,
    Limit,
    Yes,
    cell,
    connect,
    console,
    describe_charge,
    errors,
    print_fields,
    print_json,
    print_table,
    show,
)

commands = typer.Typer(name="jobs", help="Follow jobs and fetch their files.", no_args_is_help=True)

JobId = Annotated[str, typer.Argument(metavar="ID", help="The job's id.")]
OutDir = Annotated[
    Path | None,
    typer.Option(
        "--out",
        "-o",
        file_okay=False,
        help="Folder for the job's files. By default a new one, named after the job.",
    ),
]
Status = Literal["queued", "running", "done", "failed", "cancelled"]


def follow(
    job: Job,
    out: Path | None,
    as_json: bool,
    print_result: Callable[[Json], None] = print_fields,
) -> None:
    """Wait behind a progress bar, print the result, and save the files."""
    _wait(job)
    if as_json:
        print_json(job.state)
    else:
        print_result(job.result)
        if job.state["paid"]:
            console.print(f"Job {job.id}. {describe_charge(job.result['charged'], job.replayed)}")
    _save(job, out)


def _wait(job: Job) -> None:
    progress = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=errors,
        transient=True,
        disable=not errors.is_terminal,
    )
    task = progress.add_task("", total=None)  # the bar pulses until there is progress to show

    def update(job: Job) -> None:
        done = job.state["progress"]
        stage = cell(job.state["stage"] or job.status.capitalize()).plain
        progress.update(task, description=stage, completed=done, total=1 if done else None)

    try:
        with progress:
            job.wait(on_progress=update)
    except KeyboardInterrupt:
        errors.print(f"The job goes on. Follow it with: veilstat jobs wait {job.id}")
        errors.print(f"Stop it with: veilstat jobs cancel {job.id}")
        raise typer.Exit(130) from None


def _save(
    job: Job, out: Path | None, names: list[str] | None = None, *, overwrite: bool = False
) -> None:
    folder = out or Path(Path(f"{job.state['kind']}-{job.id[:8]}").name)
    again = f"  veilstat jobs download {shlex.join([job.id, *(names or ())])} --out"
    try:
        saved = job.download_all(folder, names, overwrite=overwrite)
    except FileExistsError as error:
        errors.print(f"Nothing was saved, as {error.filename} exists. Take one of these:")
        errors.print(f"{again} NEW_FOLDER\n{again} {shlex.quote(str(folder))} --overwrite")
        raise typer.Exit(1) from None
    except OSError as error:
        errors.print(f"Cannot save to {folder}: {error.strerror}. The service still has the files:")
        errors.print(f"{again} FOLDER")
        raise typer.Exit(1) from None
    for file in saved:
        errors.print(f"Saved {file}")


@commands.command("list")
def list_all(
    context: typer.Context,
    status: Annotated[Status | None, typer.Option(help="Only jobs in this state.")] = None,
    kind: Annotated[str | None, typer.Option(help="Only jobs of this kind.")] = None,
    dataset: Annotated[str | None, typer.Option(help="Only jobs on this dataset.")] = None,
    limit: Limit = 20,
    as_json: AsJson = False,
) -> None:
    """List your jobs, newest first."""
    found = connect(context).jobs.list(status=status, kind=kind, dataset=dataset)
    jobs = list(islice(found, limit))
    if as_json:
        print_json(jobs)
    else:
        rows = [job | {"datasets": ", ".join(job["datasets"])} for job in jobs]
        print_table(rows, ["id", "kind", "datasets", "status", "created_at"])


@commands.command("show")
def show_one(context: typer.Context, job_id: JobId, as_json: AsJson = False) -> None:
    """Show a job as it stands now."""
    show(connect(context).jobs.get(job_id).state, as_json)


@commands.command()
def wait(
    context: typer.Context, job_id: JobId, out: OutDir = None, as_json: AsJson = False
) -> None:
    """Wait for a job, print its result and save its files."""
    follow(connect(context).jobs.get(job_id), out, as_json)


@commands.command()
def download(
    context: typer.Context,
    job_id: JobId,
    names: Annotated[list[str] | None, typer.Argument(help="By default, all files.")] = None,
    out: OutDir = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace files of the same names.")
    ] = False,
) -> None:
    """Save a job's files."""
    job = connect(context).jobs.get(job_id)
    _wait(job)
    _save(job, out, names, overwrite=overwrite)


@commands.command()
def cancel(context: typer.Context, job_id: JobId, as_json: AsJson = False) -> None:
    """Stop a job. Its charge, if it has one, stands."""
    show(connect(context).jobs.cancel(job_id), as_json)


@commands.command()
def delete(
    context: typer.Context, job_id: JobId, yes: Yes = False, as_json: AsJson = False
) -> None:
    """Delete a job with its result and files, stopping it first if need be."""
    if not yes:
        typer.confirm(f"Delete job {job_id} and its files?", abort=True)
    show(connect(context).jobs.delete(job_id), as_json)
