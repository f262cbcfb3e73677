"""`veilstat clients`"""

from typing import Annotated

from veilstat_client import Client
from veilstat_client.requests import NewClient
from veilstat_client.transport import Json
from veilstat_server.cli.options import Options
from veilstat_server.cli.remote import Commands

commands = Commands("clients", "Clients and their keys.")


@commands.remote()
def create(
    client: Client, name: str, request: Annotated[Json, Options(NewClient, partial=True)]
) -> Json:
    """Create a client, by default an analyst. Its key is shown this once."""
    request.setdefault("role", "analyst")
    return client.clients.create(name, **request)


@commands.remote("list")
def list_all(client: Client) -> list[Json]:
    """List all clients."""
    return client.clients.list()


@commands.remote()
def me(client: Client) -> Json:
    """Show whose key is in use."""
    return client.clients.me()


@commands.remote()
def rotate(client: Client, name: str) -> Json:
    """Replace a client's key. The old one stops working at once."""
    return client.clients.rotate_key(name)


@commands.remote()
def revoke(client: Client, name: str) -> Json:
    """Shut a client out until its key is rotated."""
    return client.clients.revoke_key(name)


@commands.remote(confirm="Delete the client {name}?")
def delete(client: Client, name: str) -> Json:
    """Delete a client and its budgets. What it spent stays spent."""
    return client.clients.delete(name)
