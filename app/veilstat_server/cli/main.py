"""The `veilstat` command. It loads only the module of the command that is called."""

import atexit
import gc
import sys
from importlib import import_module
from io import TextIOWrapper
from typing import Annotated, Any, cast

import typer
from typer.core import TyperGroup
from typer.main import get_group

from veilstat_client import DEFAULT_URL, VeilstatError
from veilstat_server.cli.output import errors

# Each module of this package with `commands`, and their names, in the order of --help.
MODULES = {
    "demo": ["demo"],
    "serve": ["serve", "worker", "openapi"],
    "login": ["login", "logout"],
    "clients": ["clients"],
    "datasets": ["datasets"],
    "policies": ["policy"],
    "budgets": ["budget", "ledger", "access-log"],
    "queries": ["query", "plan", "answers", "rehearse", "made-up-rows"],
    "tables": ["tables"],
    "ldp": ["collections"],
    "heatmaps": ["heatmap"],
    "tracks": ["tracks", "synthesize-tracks", "score-tracks"],
    "description": ["describe"],
    "risk": ["risk"],
    "anonymize": ["anonymize"],
    "records": ["records"],
    "synthesis": ["synthesize", "audit-synthesis"],
    "utility": ["utility"],
    "jobs": ["jobs"],
    "results": ["results", "quota"],
    "operations": ["backup", "restore", "export-ledger", "move-state", "hold"],
}


class _LazyGroup(TyperGroup):
    def list_commands(self, _context: Any) -> list[str]:
        self._load(*MODULES)
        return list(self.commands)

    def get_command(self, _context: Any, name: str) -> Any:
        if name not in self.commands:
            home = [module for module, names in MODULES.items() if name in names]
            self._load(*home or MODULES)  # a misspelt name is compared with all
        return self.commands.get(name)

    def _load(self, *modules: str) -> None:
        loaded = typer.Typer()
        for module in modules:
            loaded.add_typer(import_module(f"veilstat_server.cli.{module}").commands)
        self.commands.update(get_group(loaded).commands)


veilstat = typer.Typer(cls=_LazyGroup, no_args_is_help=True, pretty_exceptions_enable=False)


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        from importlib.metadata import version

        typer.echo(f"veilstat {version('veilstat')}")
        raise typer.Exit


@veilstat.callback()
def _options(
    url: Annotated[str, typer.Option(envvar="VEILSTAT_URL", help="The service.")] = DEFAULT_URL,
    key: Annotated[str | None, typer.Option(envvar="VEILSTAT_KEY", help="Your key.")] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Privacy-preserving analytics: run the service, or talk to one."""


def main() -> None:
    atexit.register(gc.freeze)  # spares a last search for garbage through every loaded module
    # An answer that was paid for is shown even where the terminal lacks one of its letters.
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
    try:
        veilstat()
    except (VeilstatError, OSError) as error:
        errors.print(f"Error: {error}", *getattr(error, "__notes__", ()), sep="\n", style="red")
        raise SystemExit(1) from None
