"""What anonymisation answers, and the small bodies of its other routes."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from veilstat.core.description import ColumnRole
from veilstat.core.models import Name, RequestBody, ResponseBody
from veilstat.core.verdict import Counted, Judgement
from veilstat.sdc.anonymize.recipe import Recipe
from veilstat.sdc.anonymize.steps import CipherOptions
from veilstat.sdc.risk.schemas import Unicity
from veilstat.sdc.utility.schemas import Utility, UtilityScore


class SensitiveRisk(ResponseBody):
    distinct_l: int
    """The fewest different values in any class. Empty and suppressed cells do not count."""
    entropy_l: float
    """The least exp(entropy) of any class."""
    t: float
    """The greatest earth mover's distance between a class and the whole table."""


class ClassRisk(ResponseBody):
    k: int
    """The people in the smallest equivalence class."""
    classes: int
    """The different combinations of the quasi-identifiers."""
    sample_uniques: int
    """The people who are alone in their equivalence class."""
    expected_reidentifications: float
    """The sum of people's risks."""
    global_risk: float
    """That sum as a share of the people. With weights, it allows for those not in the file."""
    max_risk: float
    """The greatest of people's risks."""
    match_rate: float
    """The share re-identified by an intruder who knows that the person is in the file."""
    sensitive: dict[str, SensitiveRisk]
    """By sensitive column."""

    added_later = ("max_risk",)


class Linkage(ResponseBody):
    rate: float
    """The share of records that an intruder with the true quasi-identifiers links correctly."""
    high: float
    """The high end of a 95% interval, where only some records were tried."""
    tried: int
    """The records that were tried."""


class Guarantee(ResponseBody):
    source: str
    """The step that states it, or `target`."""
    columns: list[str]
    """The columns on which it holds."""
    counted_by: str | None = None
    """The id, such as the household's, whose rows count once."""
    measure: str
    """`k`, `l`, `t`, `risk` or `individual_risk`."""
    stated: float
    """What was asked for."""
    reached: float
    """What the file has."""
    met: bool
    """Whether that is enough."""

    added_later = ("counted_by",)


class ColumnLoss(ResponseBody):
    name: str
    """The column."""
    loss: float
    """From 0 to 1."""
    measure: Literal["generalisation", "squared_error", "changed"]
    """The share of other values under a cell's label; SSE/SST; or the share of cells changed."""
    suppressed: int
    """The cells written as `*`."""


class HouseholdClasses(ResponseBody):
    column: str
    """The household's id, whether it is released or not."""
    columns: list[str]
    """The quasi-identifiers that belong to the household."""
    k: int
    """The fewest households that share them."""


class TiedRows(Unicity):
    column: str
    """The released id or pseudonym. A point is the quasi-identifiers of one of its rows."""


class RecipeMeasures(ResponseBody):
    counted: Counted
    """What k, and every count of people here, is a count of."""
    rows: int
    """The rows that are released."""
    dropped_rows: int
    """The rows that were left out to reach k or to trim trips. Each loses all of its cells."""
    quasi_identifiers: list[str]
    """The columns on which risk is measured."""
    k: int | None
    """The released file's k on them; null if there are none."""
    households: HouseholdClasses | None
    """Given if some of them belong to a household."""
    identifiers_left: list[str]
    """The direct identifiers whose real values `keep` has left in the file."""
    people_disclosed: dict[str, int]
    """By sensitive column, those whose value follows from their quasi-identifiers."""
    tied_rows: list[TiedRows]
    """For each column that ties a person's rows together, whom a few known rows single out."""
    risk: float | None
    """The rate of `linkage` if there is one, and otherwise the released file's `match_rate`."""
    risk_before: ClassRisk | None
    """In the dataset."""
    risk_after: ClassRisk | None
    """In the released file."""
    linkage: Linkage | None
    """Given if a quasi-identifier was perturbed, since k says nothing of that."""
    guarantees: list[Guarantee]
    """Everything that the recipe states."""
    information_loss: float
    """The mean loss of the columns whose values were coarsened or perturbed."""
    suppressed_cells: int
    """The cells written as `*`."""
    losses: list[ColumnLoss]
    """Column by column."""
    utility_score: UtilityScore | None
    """How far tables have moved; null if only identifiers are released."""


class RecipeAssessment(RecipeMeasures, Judgement):
    warnings: list[str]
    """What to look at before handing the file over."""


Treatment = Literal["unchanged", "masked", "replaced", "renumbered", "reweighted", "added"]


class PlannedColumn(ResponseBody):
    name: str
    """The column."""
    role: ColumnRole
    """By the description."""
    treatment: Treatment
    """What becomes of its values. `replaced` is by pseudonyms, tokens or encryption."""
    methods: list[str]
    """The steps that change it."""
    by_household: bool
    """Whether it is masked alike for all members of a household."""


class RecipePreview(ResponseBody):
    dataset: str
    """The dataset's name."""
    version: int
    """The version that was read."""
    columns: list[PlannedColumn]
    """Those that the file will hold."""
    left_out: list[str]
    """The dataset's other columns."""


class AnonymizeResult(RecipeAssessment):
    dataset: str
    """The dataset's name."""
    version: int
    """The version that was read."""
    privacy_unit: str | None
    """The column by which k counted people; null if it counted rows."""
    columns: list[str]
    """The columns that are released."""
    utility: Utility | None
    """Given if the recipe asks for the full utility report."""
    notes: list[str]
    """What the steps chose or did."""

    added_later = (
        "counted",
        "findings",
        "households",
        "identifiers_left",
        "people_disclosed",
        "tied_rows",
        "tone",
        "verdict",
    )


class SavedRecipe(ResponseBody):
    name: str
    """Runs it, as `recipe` in a request to anonymise."""
    recipe: Recipe
    """As it was saved."""
    saved_at: datetime
    """When it was last saved."""


class RecipeSummary(ResponseBody):
    name: str
    """The recipe's name."""
    methods: list[str]
    """Its steps' methods, in order."""
    saved_at: datetime
    """When it was last saved."""


class RecipeList(ResponseBody):
    recipes: list[RecipeSummary]
    """By name."""


class NewKey(RequestBody):
    name: Name
    """What steps will call it."""
    secret: str | None = Field(None, pattern=r"^([0-9a-fA-F]{16}){2,4}$", repr=False)
    """16, 24 or 32 bytes in hexadecimal, to agree with another system. By default, random."""


class KeyInfo(ResponseBody):
    name: str
    """What steps call it. The secret itself is never shown."""
    created_at: datetime
    """When it was made."""


class KeyList(ResponseBody):
    keys: list[KeyInfo]
    """By name."""


Values = Annotated[list[Annotated[str, Field(max_length=1000)] | None], Field(max_length=10_000)]


class Decryption(CipherOptions):
    method: Literal["encrypt"]
    values: Values
    """Values that an `encrypt` step with these options wrote."""


class TokenLookup(RequestBody):
    method: Literal["tokenize"]
    job: str = Field(max_length=64)
    """The id of the job that made the tokens."""
    values: Values
    """The tokens."""


class Reversal(ResponseBody):
    values: list[str | None]
    """The original values, in the order asked; null for a token that the job did not make."""
