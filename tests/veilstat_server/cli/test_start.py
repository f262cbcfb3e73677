import subprocess
import sys
from importlib import import_module
from importlib.metadata import version
from pkgutil import iter_modules

import typer
from typer.main import get_group

import veilstat_server.cli
from veilstat_server.cli.main import MODULES


def test_the_table_of_modules_names_every_command():
    found = {}
    for module in iter_modules(veilstat_server.cli.__path__):
        if commands := getattr(
            import_module(f"veilstat_server.cli.{module.name}"), "commands", None
        ):
            parent = typer.Typer()
            parent.add_typer(commands)
            found[module.name] = set(get_group(parent).commands)
    assert found == {module: set(names) for module, names in MODULES.items()}


def test_a_call_loads_no_other_command(curator):
    script = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules))\n"
        "from veilstat_server.cli.main import main; main()"
    )
    call = ["--url", curator.service.url, "--key", curator.key, "clients", "me"]
    done = subprocess.run([sys.executable, "-c", script, *call], capture_output=True, text=True)
    printed = set(done.stdout.split())
    assert curator.name in printed
    assert {module for module in MODULES if f"veilstat_server.cli.{module}" in printed} == {
        "clients"
    }
    assert printed.isdisjoint({"pygments", "click", "numpy", "fastapi"})


def test_the_help_and_the_advice_on_a_slip_know_every_command(curator):
    listed = curator.cli("--help").stdout.split()
    assert all(name in listed for names in MODULES.values() for name in names)
    assert "'anonymize'" in curator.cli("anonymise", check=False).stderr
    assert curator.cli("--version").stdout == f"veilstat {version('veilstat')}\n"


def test_a_letter_that_the_terminal_lacks_is_spelt_out(curator, monkeypatch):
    name = curator.upload({"town": ["Köln"]}, policy={"columns": {"town": {"values": ["Köln"]}}})
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    answer = curator.cli("query", f"SELECT town, COUNT(*) FROM {name} GROUP BY town", "-e", 1)
    assert r"K\xf6ln" in answer.stdout


def test_no_command_needs_the_request_models_for_its_options():
    script = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules))\n"
        "from veilstat_server.cli.main import main; main()"
    )
    done = subprocess.run([sys.executable, "-c", script, "--help"], capture_output=True, text=True)
    loaded = set(done.stdout.split())
    assert "veilstat_server.cli.queries" in loaded
    assert loaded.isdisjoint({"numpy", "pandas", "pyarrow", "veilstat.core.models"})
