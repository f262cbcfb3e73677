"""Waiting for a job behind a progress bar, printing its result and saving its files."""

import shlex
from pathlib import Path

import typer

from veilstat_client import Job
from veilstat_server.cli.output import (
    Printer,
    console,
    describe_charge,
    errors,
    print_json,
    progress_bar,
)


def follow(job: Job, out: Path | None, as_json: bool, prints: Printer) -> None:
    wait_for(job)
    if as_json:
        print_json(job.state)
    else:
        prints(job.result)
        if job.state["paid"]:
            console.print(f"Job {job.id}. {describe_charge(job.result['charged'], job.replayed)}")
    save_files(job, out)


def wait_for(job: Job) -> None:
    def update(job: Job) -> None:
        draw(job.state["stage"] or job.status.capitalize(), job.state["progress"])

    try:
        with progress_bar() as draw:
            job.wait(on_progress=update)
    except KeyboardInterrupt:
        errors.print(f"The job goes on. Follow it with: veilstat jobs wait {job.id}")
        errors.print(f"Stop it with: veilstat jobs cancel {job.id}")
        raise typer.Exit(130) from None


def save_files(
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
