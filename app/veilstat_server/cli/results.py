"""`veilstat results` and `veilstat quota`"""

from itertools import islice
from typing import Annotated

import typer
from pydantic import ByteSize, TypeAdapter, ValidationError

from veilstat_client import Client
from veilstat_client.transport import Json
from veilstat_server.cli.output import print_table
from veilstat_server.cli.remote import Commands, DatasetName, Limit

results = Commands("results", "A dataset's stored answers and paid jobs, for its owner.")
quota = Commands("quota", "How much each client's stored paid results may take.")
commands = Commands()
commands.add_typer(results)
commands.add_typer(quota)

OnlyClient = Annotated[str | None, typer.Option("--client", help="Only this client's.")]
Holder = Annotated[str, typer.Argument(metavar="CLIENT")]


def _size(count: int | None) -> str | None:
    return None if count is None else ByteSize(count).human_readable(separator=" ")


def _print_results(found: list[Json]) -> None:
    rows = [result | {"size": _size(result["bytes"])} for result in found]
    print_table(rows, ["id", "client", "kind", "size", "at"])


def _print_quota(reply: Json) -> None:
    sizes = {"used": _size(reply["used_bytes"]), "limit": _size(reply["limit_bytes"]) or "none"}
    print_table([{"client": reply["client"]} | sizes])


@results.remote("list", prints=_print_results)
def list_all(
    client: Client, dataset: DatasetName, holder: OnlyClient = None, limit: Limit = 50
) -> list[Json]:
    """List paid results with their sizes, newest first."""
    return list(islice(client.results.list(dataset, client=holder), limit))


@results.remote(confirm="Delete the result {result_id}? Asking for it again will cost again.")
def delete(
    client: Client,
    dataset: DatasetName,
    result_id: Annotated[str, typer.Argument(metavar="ID", help="Its own id, or its job's.")],
) -> Json:
    """Delete one paid result. Its charge stands."""
    return client.results.delete(dataset, result_id)


@results.remote(confirm="Delete these results of {dataset}? Asking for them again will cost again.")
def prune(
    client: Client,
    dataset: DatasetName,
    older_than_days: Annotated[float, typer.Option(min=0, help="With 0, all that have ended.")],
    holder: OnlyClient = None,
) -> Json:
    """Delete old paid results. Their charges stand."""
    return client.results.prune(dataset, older_than_days=older_than_days, client=holder)


@quota.remote(prints=_print_quota)
def show(client: Client, holder: Holder = "") -> Json:
    """Show a client's quota, and how much of it is used: by default, your own."""
    return client.clients.quota(holder)


@quota.remote("set", prints=_print_quota)
def set_quota(
    client: Client,
    holder: Holder,
    size: Annotated[str, typer.Argument(help="Such as 5GiB, or `default`.")],
) -> Json:
    """Give a client a quota of its own. Lowering one deletes nothing."""
    try:
        limit = None if size == "default" else TypeAdapter(ByteSize).validate_python(size)
    except ValidationError:
        raise typer.BadParameter("Write a size such as 5GiB, or `default`.") from None
    return client.clients.set_quota(holder, limit)
