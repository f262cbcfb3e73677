"""`veilstat anonymize`, with its saved recipes and keys"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from veilstat.core.reports.formats import percent
from veilstat_client import Client, Job
from veilstat_client.requests import AnonymizeRequest, Decryption, SearchRequest, Target
from veilstat_client.transport import Json, given
from veilstat_server.cli.following import follow
from veilstat_server.cli.hierarchies import Hierarchies, step_hierarchies
from veilstat_server.cli.options import Form, Options
from veilstat_server.cli.output import (
    cell,
    console,
    errors,
    print_fields,
    print_json,
    print_table,
    print_verdict,
)
from veilstat_server.cli.parsing import FILE, listed, read_json
from veilstat_server.cli.remote import AsJson, Commands, DatasetName, OutDir

commands = Commands("anonymize", "Anonymise a dataset's records.")
recipes = Commands("recipes", "Saved recipes.")
keys = Commands("keys", "Keys of pseudonyms and encryption.")
commands.add_typer(recipes)
commands.add_typer(keys)

TargetOptions = Annotated[Json, Options(Target, panel="The target")]
FullUtility = Annotated[bool, typer.Option("--utility", help="Add the whole utility report.")]
Formats = Annotated[
    list[str] | None, typer.Option(help="Besides CSV, write any of parquet,excel,spss,stata.")
]
RecipeName = Annotated[str | None, typer.Argument(help="A JSON file or a saved recipe.")]
_CHOICE = "A candidate's number, or `best`."
_VERSION = "The version to release. Needed if the rows have changed since the search."
_GRID = Form(Path, parse=read_json, help="A JSON list of methods and values.", **FILE)
_KEY = Form(str, "--masking-key", help="The encrypt step's key.")


def _basis(candidate: Json) -> str:
    return ", in a sample" if candidate.get("sampled_rows") else ""


def _print_search(result: Json) -> None:
    print_table(
        {
            "no.": one["number"],
            "method": one["description"],
            "k": one["k"],
            "risk": percent(one["risk"]),
            "scored by": one["scored_by"].replace("_", " ") + _basis(one),
            "loss": percent(one["loss"]),
            "meets target": one["meets_target"],
            "safe": None if _basis(one) else one["tone"] == "good",
        }
        for one in result["candidates"]
        if one["on_front"] or one == result["closest"]
    )
    for failed in result["failed"]:
        errors.print(cell(f"Could not apply {failed['description']}. {failed['reason']}"))
    print_fields({name: ", ".join(result[name]) for name in ("columns", "left_out")})
    print_verdict(result)


def _print_release(result: Json) -> None:
    print_verdict(result)
    fields = {"rows": result["rows"], "columns": ", ".join(result["columns"])}
    if before := result["risk_before"]:
        fields["k"] = f"{result['k']} (was {before['k']})"
        fields["risk"] = f"{percent(result['risk'])} (was {percent(before['match_rate'])})"
    print_fields(fields | {"information loss": percent(result["information_loss"])})
    for note in result["notes"]:
        console.print(cell(note))
    for warning in result["warnings"]:
        if warning not in (result["verdict"], *result["findings"]):
            errors.print(cell(f"Warning: {warning}"))


def _print_preview(preview: Json) -> None:
    print_table(
        {
            "column": column["name"],
            "role": column["role"].replace("_", "-"),
            "is": column["treatment"],
            "by": ", ".join(column["methods"]),
            "of the": "household" if column["by_household"] else "",
        }
        for column in preview["columns"]
    )
    print_fields({"left out": ", ".join(preview["left_out"])})


@commands.remote(prints=_print_release)
def run(
    client: Client,
    dataset: DatasetName,
    request: Annotated[Json, Options(AnonymizeRequest)],
    target: TargetOptions,
    recipe: RecipeName = None,
    hierarchies: Hierarchies = None,
    utility: FullUtility = False,
) -> Job:
    """Run a recipe or, given -q and -k instead, reach k by local recoding."""
    request = _with_recipe(request, target, recipe, hierarchies)
    return client.anonymization.run(dataset, **request | given(utility="full" if utility else None))


@commands.remote(prints=_print_preview)
def preview(
    client: Client,
    dataset: DatasetName,
    request: Annotated[Json, Options(AnonymizeRequest, utility=None)],
    target: TargetOptions,
    recipe: RecipeName = None,
    hierarchies: Hierarchies = None,
) -> Json:
    """Show the columns that `run` would release, and what would become of each."""
    return client.anonymization.preview(
        dataset, **_with_recipe(request, target, recipe, hierarchies)
    )


def _with_recipe(request: Json, target: Json, recipe: str | None, hierarchies: Path | None) -> Json:
    if recipe is None:
        if not (columns := request.pop("quasi_identifiers", None)) or "k" not in target:
            raise typer.BadParameter("Give a recipe, or both -q and -k.")
        step = given(
            method="k_anonymize", columns=columns, sensitive=request.pop("sensitive", None)
        )
        step |= {name: target.pop(name) for name in target.keys() - {"risk"}}
        request["steps"] = [step | {"hierarchies": step_hierarchies(hierarchies, columns)}]
    elif Path(recipe).is_file() or not recipe.isidentifier():
        request = _read_recipe(Path(recipe), hierarchies) | request
    elif hierarchies:
        raise typer.BadParameter("A saved recipe has its hierarchies in it.")
    else:
        request["recipe"] = recipe
    return request | given(target=target or None)


@commands.remote()
def search(
    client: Client,
    dataset: DatasetName,
    request: Annotated[Json, Options(SearchRequest, grid=_GRID)],
    target: TargetOptions,
    hierarchies: Hierarchies = None,
    pick: Annotated[str | None, typer.Option(help=f"Also make the file. {_CHOICE}")] = None,
    utility: FullUtility = False,
    formats: Formats = None,
    out: OutDir = None,
    as_json: AsJson = False,
) -> None:
    """Show the choices between risk and usefulness for a target."""
    if not target:
        raise typer.BadParameter("Give a target, such as -k 5 or --risk 0.05.")
    if not (columns := request.get("quasi_identifiers", [])) and hierarchies:
        described = client.datasets.describe(dataset)["columns"]
        columns = [column["name"] for column in described if column["role"] == "quasi_identifier"]
    choice = None if pick is None else _choice(pick)
    request |= {"target": target, "hierarchies": step_hierarchies(hierarchies, columns)}
    job = client.anonymization.search(dataset, **request)
    if choice is None:
        follow(job, out, as_json, _print_search)
        errors.print(f"For the file, choose a candidate: veilstat anonymize pick {job.id} NUMBER")
        return
    out = out or Path(f"anonymize-{job.id[:8]}")
    follow(job, out / "search", False, (lambda _: None) if as_json else _print_search)
    made = _run_candidate(client, job, choice, utility, formats, request.get("version"))
    follow(made, out, as_json, _print_release)


@commands.remote("pick", prints=_print_release)
def pick_candidate(
    client: Client,
    search_id: Annotated[str, typer.Argument(metavar="ID", help="The search's job.")],
    number: Annotated[str, typer.Argument(help=_CHOICE)],
    save_as: Annotated[str | None, typer.Option(help="Also save the recipe by this name.")] = None,
    version: Annotated[int | None, typer.Option(help=_VERSION)] = None,
    utility: FullUtility = False,
    formats: Formats = None,
) -> Job:
    """Make the file from one of a search's candidates."""
    found = client.jobs.get(search_id)
    return _run_candidate(client, found, _choice(number), utility, formats, version, save_as)


@commands.remote()
def reverse(
    client: Client,
    dataset: DatasetName,
    values: Annotated[list[str], typer.Argument(help="Encrypted values, or tokens.")],
    step: Annotated[Json, Options(Decryption, method=None, key=_KEY)],
    job: Annotated[str | None, typer.Option(help="For tokens: the job that made them.")] = None,
) -> list[Json]:
    """Show the original values behind encrypted values or tokens."""
    if job:
        originals = client.anonymization.detokenize(dataset, job, values)
    else:
        originals = client.anonymization.decrypt(dataset, values, **step)
    return [{"released": a, "original": b} for a, b in zip(values, originals, strict=True)]


@recipes.remote("save", prints=lambda saved: print_fields({"saved": saved["name"]}))
def save_recipe(client: Client, name: str, file: Path, hierarchies: Hierarchies = None) -> Json:
    """Save a recipe from a JSON file."""
    return client.anonymization.save_recipe(name, **_read_recipe(file, hierarchies))


@recipes.remote("list")
def list_recipes(client: Client) -> list[Json]:
    """List your recipes."""
    return client.anonymization.recipes()


@recipes.remote("show", prints=lambda saved: print_json(saved["recipe"]))
def show_recipe(client: Client, name: str) -> Json:
    """Print a recipe as `run` and `save` read it."""
    return client.anonymization.recipe(name)


@recipes.remote("delete", prints=lambda deleted: print_fields({"deleted": deleted["name"]}))
def delete_recipe(client: Client, name: str) -> Json:
    """Delete a recipe."""
    return client.anonymization.delete_recipe(name)


@keys.remote("create")
def create_key(
    client: Client,
    name: str,
    secret_file: Annotated[
        typer.FileText | None, typer.Option(help="Import a secret in hexadecimal; - reads stdin.")
    ] = None,
) -> Json:
    """Make or import a key."""
    try:
        secret = bytes.fromhex(secret_file.read()) if secret_file else None
    except ValueError:
        raise typer.BadParameter("The secret must be written in hexadecimal.") from None
    return client.anonymization.create_key(name, secret=secret)


@keys.remote("list")
def list_keys(client: Client) -> list[Json]:
    """List the names of your keys."""
    return client.anonymization.keys()


@keys.remote("delete", confirm="What {name} made can then never be reversed. Destroy it?")
def delete_key(client: Client, name: str) -> Json:
    """Destroy a key."""
    return client.anonymization.delete_key(name)


def _read_recipe(file: Path, hierarchies: Path | None) -> Json:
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


def _choice(text: str) -> int | Literal["best"]:
    if text != "best" and not text.isdecimal():
        raise typer.BadParameter(f"{text!r} is neither a candidate's number nor `best`.")
    return "best" if text == "best" else int(text)


def _run_candidate(
    client: Client,
    search: Job,
    number: int | Literal["best"],
    utility: bool,
    formats: list[str] | None,
    version: int | None,
    save_as: str | None = None,
) -> Job:
    try:
        candidate = client.anonymization.candidate(search, number)
    except LookupError as error:
        errors.print(f"No file was made. {error}")
        raise typer.Exit(1) from None
    if save_as:
        client.anonymization.save_recipe(save_as, **candidate["recipe"])
    changes = given(utility="full" if utility else None, formats=formats and listed(formats))
    return client.anonymization.pick(search, number, version=version, **changes)
