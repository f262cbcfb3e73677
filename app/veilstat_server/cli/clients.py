"""`veilstat clients`"""

from typing import Annotated, Literal

from veilstat_client import Client
from veilstat_client.requests import NewClient
from veilstat_client.transport import Json
from veilstat_server.cli.options import Options
from veilstat_server.cli.output import console, print_table
from veilstat_server.cli.remote import Commands

commands = Commands("clients", "Clients and their keys.")


@commands.remote()
def create(
    client: Client, name: str, request: Annotated[Json, Options(NewClient, partial=True)]
) -> Json:
    """Create a client, by default an analyst. Its key is shown this once."""
    request.setdefault("role", "analyst")
    return client.clients.create(name, **request)


def _print_clients(clients: list[Json]) -> None:
    of_people = ["subject", "assigned_role"] if any(c.get("subject") for c in clients) else []
    print_table(clients, ["name", "role", "revoked", "created_at", *of_people])


@commands.remote("list", prints=_print_clients)
def list_all(client: Client) -> list[Json]:
    """List all clients."""
    return client.clients.list()


@commands.remote()
def me(client: Client) -> Json:
    """Show whose key or token is in use."""
    return client.clients.me()


@commands.remote()
def rotate(client: Client, name: str) -> Json:
    """Replace a client's key. The old one stops working at once."""
    return client.clients.rotate_key(name)


@commands.remote()
def revoke(client: Client, name: str) -> Json:
    """Shut a client out until its key is rotated or, if it signs on, until it is enabled."""
    return client.clients.revoke_key(name)


@commands.remote()
def enable(client: Client, name: str) -> Json:
    """Let a client that signs on back in, after a revocation or a restore."""
    return client.clients.enable(name)


@commands.remote()
def set_role(
    client: Client,
    name: str,
    role: Literal["admin", "curator", "analyst", "auditor", "none", "groups"],
) -> Json:
    """Give a role to a client that signs on. With `groups`, its groups decide again."""
    return client.clients.set_role(name, None if role == "groups" else role)


@commands.remote()
def admit_newcomers(client: Client) -> None:
    """After a restore, let in those who sign on for the first time."""
    client.clients.admit_newcomers()
    console.print("Newcomers are let in. Clients that are disabled stay so.")


@commands.remote(confirm="Delete the client {name}?")
def delete(client: Client, name: str) -> Json:
    """Delete a client and its budgets. What it spent stays spent."""
    return client.clients.delete(name)
