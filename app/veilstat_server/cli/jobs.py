"""`veilstat jobs`"""

from itertools import islice
from typing import Annotated, Literal

import typer

from veilstat_client import Client, Job
from veilstat_client.transport import Json
from veilstat_server.cli.following import save_files, wait_for
from veilstat_server.cli.output import print_table
from veilstat_server.cli.remote import Commands, Limit, OutDir

commands = Commands("jobs", "Follow jobs and fetch their files.")

JobId = Annotated[str, typer.Argument(metavar="ID", help="The job's id.")]
Status = Literal["queued", "running", "done", "failed", "cancelled"]


def _print_jobs(jobs: list[Json]) -> None:
    rows = [job | {"datasets": ", ".join(job["datasets"])} for job in jobs]
    print_table(rows, ["id", "kind", "datasets", "status", "created_at"])


@commands.remote("list", prints=_print_jobs)
def list_all(
    client: Client,
    status: Annotated[Status | None, typer.Option(help="Only jobs in this state.")] = None,
    kind: Annotated[str | None, typer.Option(help="Only jobs of this kind.")] = None,
    dataset: Annotated[str | None, typer.Option(help="Only jobs on this dataset.")] = None,
    limit: Limit = 20,
) -> list[Json]:
    """List your jobs, newest first."""
    return list(islice(client.jobs.list(status=status, kind=kind, dataset=dataset), limit))


@commands.remote("show")
def show_one(client: Client, job_id: JobId) -> Json:
    """Show a job as it stands now."""
    return client.jobs.get(job_id).state


@commands.remote()
def wait(client: Client, job_id: JobId) -> Job:
    """Wait for a job, print its result and save its files."""
    return client.jobs.get(job_id)


@commands.remote()
def download(
    client: Client,
    job_id: JobId,
    names: Annotated[list[str] | None, typer.Argument(help="By default, all files.")] = None,
    out: OutDir = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace files of the same names.")
    ] = False,
) -> None:
    """Save a job's files."""
    job = client.jobs.get(job_id)
    wait_for(job)
    save_files(job, out, names, overwrite=overwrite)


@commands.remote()
def cancel(client: Client, job_id: JobId) -> Json:
    """Stop a job. Its charge, if it has one, stands."""
    return client.jobs.cancel(job_id)


@commands.remote(confirm="Delete job {job_id} and its files?")
def delete(client: Client, job_id: JobId) -> Json:
    """Delete a job with its result and files, stopping it first if need be. A charge stands."""
    return client.jobs.delete(job_id)
