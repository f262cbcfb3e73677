"""`veilstat anonymize`"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from veilstat.core.reports.formats import percent
from veilstat_client import Client
from veilstat_client.jobs import Job
from veilstat_client.transport import Json, given
from veilstat_server.cli.anonymize_saved import keys, read_recipe, recipes
from veilstat_server.cli.columns import LISTED, listed
from veilstat_server.cli.common import (
    AsJson,
    DatasetName,
    Version,
    cell,
    connect,
    console,
    errors,
    print_fields,
    print_table,
    read_json,
    show,
)
from veilstat_server.cli.hierarchies import Hierarchies, step_hierarchies
from veilstat_server.cli.jobs import OutDir, follow

commands = typer.Typer(
    name="anonymize", help="Anonymise a dataset's records.", no_args_is_help=True
)
commands.add_typer(recipes)
commands.add_typer(keys)

QuasiIdentifiers = Annotated[
    list[str] | None,
    typer.Option("--quasi-identifiers", "-q", help=f"What an outsider could know. {LISTED}"),
]
Keep = Annotated[list[str] | None, typer.Option(help=f"Columns to release unchanged. {LISTED}")]
Sensitive = Annotated[list[str] | None, typer.Option(help=f"Columns for l and t. {LISTED}")]
K = Annotated[int | None, typer.Option("--k", "-k", help="The fewest people in a class.")]
L = Annotated[float | None, typer.Option("--l", help="The fewest sensitive values in a class.")]
T = Annotated[float | None, typer.Option("--t", help="The greatest distance from the whole.")]
FullUtility = Annotated[bool, typer.Option("--utility", help="Add the whole utility report.")]
_CHOICE = "A candidate's number, or `best`."


@commands.command()
def run(
    context: typer.Context,
    dataset: DatasetName,
    recipe: Annotated[
        str | None, typer.Argument(help="A JSON file, or a saved recipe's name.")
    ] = None,
    quasi_identifiers: QuasiIdentifiers = None,
    k: K = None,
    diversity: L = None,
    closeness: T = None,
    sensitive: Sensitive = None,
    hierarchies: Hierarchies = None,
    keep: Keep = None,
    utility: FullUtility = False,
    version: Version = None,
    out: OutDir = None,
    as_json: AsJson = False,
) -> None:
    """Run a recipe or, given -q and -k instead, reach k by local recoding."""
    body = given(keep=listed(keep), utility="full" if utility else None, version=version)
    columns, secrets = listed(quasi_identifiers), listed(sensitive)
    target = given(k=k, l=diversity, t=closeness)
    if recipe is not None:
        saved = not Path(recipe).is_file() and recipe.isidentifier()
        body = ({"recipe": recipe} if saved else read_recipe(Path(recipe), hierarchies)) | body
        if saved and hierarchies:
            raise typer.BadParameter("A saved recipe has its hierarchies in it.")
        body |= given(quasi_identifiers=columns, sensitive=secrets, target=target or None)
    elif columns and k:
        step = given(method="k_anonymize", columns=columns, sensitive=secrets, **target)
        body["steps"] = [step | {"hierarchies": step_hierarchies(hierarchies, columns)}]
    else:
        raise typer.BadParameter("Give a recipe, or both -q and -k.")
    follow(connect(context).anonymization.run(dataset, **body), out, as_json, _print_release)


@commands.command()
def search(
    context: typer.Context,
    dataset: DatasetName,
    quasi_identifiers: QuasiIdentifiers = None,
    k: K = None,
    diversity: L = None,
    closeness: T = None,
    risk: Annotated[float | None, typer.Option(help="The greatest share re-identified.")] = None,
    sensitive: Sensitive = None,
    hierarchies: Hierarchies = None,
    keep: Keep = None,
    weight: Annotated[str | None, typer.Option(help="The column of sampling weights.")] = None,
    grid: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="A JSON list of methods and values."),
    ] = None,
    loss: Literal["two_way", "one_way", "entropy_lost", "information_loss"] = "two_way",
    pick: Annotated[str | None, typer.Option(help=f"Also make the file. {_CHOICE}")] = None,
    utility: FullUtility = False,
    version: Version = None,
    out: OutDir = None,
    as_json: AsJson = False,
) -> None:
    """Show the choices between risk and usefulness for a target."""
    columns, target = listed(quasi_identifiers), given(k=k, l=diversity, t=closeness, risk=risk)
    if not columns or not target:
        raise typer.BadParameter("Give -q, and a target such as -k 5 or --risk 0.05.")
    number, client = None if pick is None else _choice(pick), connect(context)
    job = client.anonymization.search(
        dataset,
        columns,
        target=target,
        sensitive=listed(sensitive),
        keep=listed(keep),
        weight=weight,
        hierarchies=step_hierarchies(hierarchies, columns),
        grid=read_json(grid) if grid else None,
        loss=loss,
        version=version,
    )
    if number is None:
        follow(job, out, as_json, _print_search)
        errors.print(f"For the file, choose a candidate: veilstat anonymize pick {job.id} NUMBER")
        return
    out = out or Path(f"anonymize-{job.id[:8]}")
    follow(job, out / "search", False, (lambda _: None) if as_json else _print_search)
    _run_candidate(client, job, number, utility, out, as_json)


@commands.command("pick")
def pick_candidate(
    context: typer.Context,
    search_id: Annotated[str, typer.Argument(metavar="ID", help="The search's job.")],
    number: Annotated[str, typer.Argument(help=_CHOICE)],
    save_as: Annotated[
        str | None, typer.Option(help="Also save the recipe under this name.")
    ] = None,
    utility: FullUtility = False,
    out: OutDir = None,
    as_json: AsJson = False,
) -> None:
    """Make the file from one of a search's candidates."""
    client = connect(context)
    _run_candidate(
        client, client.jobs.get(search_id), _choice(number), utility, out, as_json, save_as
    )


@commands.command()
def reverse(
    context: typer.Context,
    dataset: DatasetName,
    values: Annotated[list[str], typer.Argument(help="Encrypted values, or tokens.")],
    job: Annotated[str | None, typer.Option(help="For tokens: the job that made them.")] = None,
    masking_key: Annotated[str | None, typer.Option(help="The encrypt step's key.")] = None,
    alphabet: Annotated[str | None, typer.Option(help="The encrypt step's alphabet.")] = None,
    tweak: Annotated[str | None, typer.Option(help="The encrypt step's tweak.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show the original values behind encrypted values or tokens."""
    service = connect(context).anonymization
    if job:
        originals = service.detokenize(dataset, job, values)
    else:
        originals = service.decrypt(
            dataset, values, key=masking_key, alphabet=alphabet, tweak=tweak
        )
    show([{"released": a, "original": b} for a, b in zip(values, originals, strict=True)], as_json)


def _choice(text: str) -> int | Literal["best"]:
    if text != "best" and not text.isdecimal():
        raise typer.BadParameter(f"{text!r} is neither a candidate's number nor `best`.")
    return "best" if text == "best" else int(text)


def _run_candidate(
    client: Client,
    search: Job,
    number: int | Literal["best"],
    utility: bool,
    out: Path | None,
    as_json: bool,
    save_as: str | None = None,
) -> None:
    try:
        candidate = client.anonymization.candidate(search, number)
    except LookupError as error:
        errors.print(f"No file was made. {error}")
        raise typer.Exit(1) from None
    if not candidate["meets_target"]:
        errors.print(f"Candidate {number} does not meet the target.")
    if save_as:
        client.anonymization.save_recipe(save_as, **candidate["recipe"])
    job = client.anonymization.pick(search, number, utility="full" if utility else "summary")
    follow(job, out, as_json, _print_release)


def _print_search(result: Json) -> None:
    print_table(
        {
            "no.": one["number"],
            "method": one["description"],
            "k": one["k"],
            "risk": percent(one["risk"]),
            "scored by": one["scored_by"].replace("_", " "),
            "loss": percent(one["loss"]),
            "meets target": one["meets_target"],
        }
        for one in result["candidates"]
        if one["on_front"] or one == result["closest"]
    )
    for failed in result["failed"]:
        errors.print(cell(f"Could not apply {failed['description']}. {failed['reason']}"))
    console.print(cell(result["verdict"]))


def _print_release(result: Json) -> None:
    fields = {"rows": result["rows"], "columns": ", ".join(result["columns"])}
    if before := result["risk_before"]:
        fields["k"] = f"{result['k']} (was {before['k']})"
        fields["risk"] = f"{percent(result['risk'])} (was {percent(before['match_rate'])})"
    print_fields(fields | {"information loss": percent(result["information_loss"])})
    for note in result["notes"]:
        console.print(cell(note))
    for warning in result["warnings"]:
        errors.print(cell(f"Warning: {warning}"))
