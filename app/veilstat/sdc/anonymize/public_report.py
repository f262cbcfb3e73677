"""The report that may be published with a file. It holds no figure or value of the original."""

from veilstat.core.reports.formats import count, percent
from veilstat.core.reports.report import Bullets, KeyFigure, Report, Section, Table, Verdict
from veilstat.sdc.anonymize import steps
from veilstat.sdc.anonymize.recipe import SHUFFLE_ID, Recipe
from veilstat.sdc.anonymize.schemas import AnonymizeResult

PUBLIC_REPORT_FILE = "public-report.html"

# Only what is written here is shown, so no hierarchy, matrix, key name or rate of swapping is.
_METHODS = {
    "pseudonymize": "Replaced by pseudonyms",
    "tokenize": "Replaced by random tokens",
    "encrypt": "Encrypted",
    "decrypt": "Decrypted",
    "round": "Rounded to multiples of {base:g}",
    "top_bottom_code": "Extreme values replaced (top or bottom coding)",
    "recode": "Put in bands",
    "merge_categories": "Some categories merged",
    "generalize": "Made coarser",
    "suppress": "Some cells suppressed, for k-anonymity with k = {k}",
    "suppress_to_risk": "Some cells suppressed, for an individual risk of at most {risk:g}",
    "k_anonymize": "Made coarser or suppressed, for k-anonymity with k = {k}",
    "microaggregate": "Replaced by the {statistic} of groups of at least {k}",
    "add_noise": "Noise added, of up to {level:g} standard deviations",
    "pram": "Some categories changed at random (PRAM)",
    "randomized_response": "Some categories changed at random, with epsilon {epsilon:g} a cell",
    "shuffle": "Shuffled among the rows",
    "unshuffle": "Put back after a shuffle",
    "rank_swap": "Swapped between rows of similar rank",
    "swap_records": "Swapped between similar households",
}


def public_report(recipe: Recipe, result: AnonymizeResult) -> Report:
    """Its only counts are of the file's own rows and suppressed cells, which any reader has."""
    suppressed = {loss.name: loss.suppressed for loss in result.losses}
    columns = [[name, _treatment(recipe, name), suppressed.get(name, 0)] for name in result.columns]
    return Report(
        "About this file",
        Verdict(
            "neutral",
            "This file was altered to protect those whom it describes.",
            "Figures computed from it can differ from those of the original data.",
        ),
        [
            Section("Columns", [Table(["Column", "Treatment", "Cells suppressed"], columns)]),
            Section("For analysts", [Bullets(_advice(recipe, result))]),
        ],
        key_figures=[
            KeyFigure(f"{result.rows:,}", "rows"),
            KeyFigure(
                percent(result.suppressed_cells / (result.rows * len(columns))),
                "of cells suppressed",
            ),
        ],
    )


def _treatment(recipe: Recipe, name: str) -> str:
    done = [
        "Suppressed together with another column"
        if isinstance(step, steps.ReachK) and name not in step.columns
        else _METHODS[step.method].format_map(dict(step))
        for step in recipe.steps
        if name in step.changed()
    ]
    is_sampled = any(isinstance(step, steps.Sample) for step in recipe.steps)
    if name == recipe.released_weight() and (is_sampled or name not in recipe.keep):
        done.append("Sampling weights, which may have been adjusted")
    elif not done and name in recipe.households() and name not in recipe.keep:
        done.append("Numbered afresh, at random")
    elif name == SHUFFLE_ID and not done:
        done.append("Random numbers for the rows")
    return ". ".join(done) or "Not altered"


def _advice(recipe: Recipe, result: AnonymizeResult) -> list[str]:
    advice = ["The rows are in random order."]
    if any(isinstance(step, steps.Sample) for step in recipe.steps):
        advice.append("The file is a random sample of the original. Use its weights.")
    if any(isinstance(step, steps.TrimTrips) for step in recipe.steps):
        advice.append("The ends of trips were left out, as were short trips and perhaps rare rows.")
    elif result.dropped_rows:
        advice.append("Some rows with rare combinations of values were left out.")
    periods = {step.per for step in recipe.steps if isinstance(step, steps.Pseudonymize)}
    advice += [f"Pseudonyms change with each {per}." for per in ("day", "trip") if per in periods]
    if isinstance(last := recipe.steps[-1], steps.Decompose):
        advice.append(
            f"The columns are in {count(len(last.tables) + 1, 'table')}, which cannot be joined."
        )
    if result.suppressed_cells:
        advice.append(
            "A suppressed cell is * in CSV, and missing in other formats. Such cells are not "
            "missing at random: they belong to the rarest combinations of values."
        )
    if recipe.changed(steps.Effect.PERTURBS):
        advice.append(
            "Where values were changed or swapped, a row need not be true of anybody, and "
            "associations may be weaker than in the original."
        )
    return advice
