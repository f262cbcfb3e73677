"""`veilstat anonymize recipes` and `veilstat anonymize keys`"""

from pathlib import Path
from typing import Annotated

import typer

from veilstat_client.transport import Json
from veilstat_server.cli.common import AsJson, Yes, connect, print_json, read_json, show
from veilstat_server.cli.hierarchies import Hierarchies, step_hierarchies

recipes = typer.Typer(name="recipes", help="Saved recipes.", no_args_is_help=True)
keys = typer.Typer(name="keys", help="Keys of pseudonyms and encryption.", no_args_is_help=True)


def read_recipe(file: Path, hierarchies: Path | None) -> Json:
    if not file.is_file():
        raise typer.BadParameter(f"There is no file {file}.")
    recipe = read_json(file)
    if not isinstance(recipe, dict) or not isinstance(recipe.get("steps"), list):
        raise typer.BadParameter(f'{file} must hold an object with a list of "steps".')
    if strays := sorted(recipe.keys() & {"dataset", "name"}):
        raise typer.BadParameter(f"Remove {strays[0]!r} from {file}: the command line gives it.")
    for step in recipe["steps"] if hierarchies else ():
        if isinstance(step, dict) and step.get("method") in ("k_anonymize", "generalize"):
            found = step_hierarchies(hierarchies, step.get("columns", []))
            step["hierarchies"] = found | step.get("hierarchies", {})
    return recipe


@recipes.command("save")
def save_recipe(
    context: typer.Context,
    name: str,
    file: Path,
    hierarchies: Hierarchies = None,
    as_json: AsJson = False,
) -> None:
    """Save a recipe from a JSON file."""
    recipe = read_recipe(file, hierarchies)
    saved = connect(context).anonymization.save_recipe(name, **recipe)
    show(saved if as_json else {"saved": name}, as_json)


@recipes.command("list")
def list_recipes(context: typer.Context, as_json: AsJson = False) -> None:
    """List your recipes."""
    show(connect(context).anonymization.recipes(), as_json)


@recipes.command("show")
def show_recipe(context: typer.Context, name: str, as_json: AsJson = False) -> None:
    """Print a recipe as `run` and `save` read it."""
    saved = connect(context).anonymization.recipe(name)
    print_json(saved if as_json else saved["recipe"])


@recipes.command("delete")
def delete_recipe(context: typer.Context, name: str, as_json: AsJson = False) -> None:
    """Delete a recipe."""
    deleted = connect(context).anonymization.delete_recipe(name)
    show(deleted if as_json else {"deleted": name}, as_json)


@keys.command("create")
def create_key(
    context: typer.Context,
    name: str,
    secret_file: Annotated[
        typer.FileText | None, typer.Option(help="Import a secret in hexadecimal; - reads stdin.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Make or import a key."""
    try:
        secret = bytes.fromhex(secret_file.read()) if secret_file else None
    except ValueError:
        raise typer.BadParameter("The secret must be written in hexadecimal.") from None
    show(connect(context).anonymization.create_key(name, secret=secret), as_json)


@keys.command("list")
def list_keys(context: typer.Context, as_json: AsJson = False) -> None:
    """List the names of your keys."""
    show(connect(context).anonymization.keys(), as_json)


@keys.command("delete")
def delete_key(
    context: typer.Context, name: str, yes: Yes = False, as_json: AsJson = False
) -> None:
    """Destroy a key."""
    if not yes:
        typer.confirm(f"What {name} made can then never be reversed. Destroy it?", abort=True)
    show(connect(context).anonymization.delete_key(name), as_json)
