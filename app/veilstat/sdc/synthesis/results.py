"""What a synthesis job answers."""

from typing import Literal

from veilstat.core.models import ResponseBody
from veilstat.sdc.synthesis.schemas import Model
from veilstat.sdc.utility.schemas import Utility


class Copies(ResponseBody):
    synthetic: float
    """The share of synthetic ones that match."""
    holdout: float
    """The share of held-out real ones that match: what chance alone gives."""
    excess: float
    """The first share less the second."""


class ClosestRecordDistances(ResponseBody):
    """Gower distances to the closest training record, from 0 (the same) to 1."""

    fifth_percentile: float
    """The distance that the closest 5% lie within."""
    median: float
    """The distance that half lie within."""


class NearestRecords(ResponseBody):
    synthetic: ClosestRecordDistances
    """From synthetic records."""
    holdout: ClosestRecordDistances
    """From held-out real records."""
    closer: float
    """How often a synthetic record is nearer than a held-out one. Chance gives 0.5."""


class Disclosure(ResponseBody):
    copied_records: Copies
    """Records that equal, in every column, a training record that is unique."""
    copied_households: Copies | None
    """Households that equal a training household in stratum and in each member's age and sex."""
    nearest_record: NearestRecords
    """The distance to closest record, from synthetic and from held-out records."""


class ModelScore(ResponseBody):
    method: Model
    """The model."""
    distance: float
    """The mean total-variation distance of its three-way tables from those of held-out rows."""
    excess_copies: float
    """Its share of copied records, less that of the held-out rows."""


class ColumnTreatment(ResponseBody):
    column: str
    """The column's name."""
    treatment: Literal["category", "count", "amount", "component", "replaced"]
    """How its values were made. `replaced` means serial numbers."""
    per_household: bool = False
    """Whether it is the same for all members of a household."""


class MarginFit(ResponseBody):
    margin: str
    """The people who are counted."""
    target: float
    """The declared count, scaled to `rows` if that was given."""
    achieved: int
    """The count in the synthetic population."""


class RuleBreaches(ResponseBody):
    rule: str
    """The rule."""
    real_rows: int
    """How many real rows break it. No synthetic row does."""


class SynthesisResult(ResponseBody):
    """Of a model-based method. All of it is exact, and for the dataset's owner alone."""

    method: Model
    """The model that made the file."""
    rows: int
    """People in the file."""
    households: int | None
    """Households in the file, if the data have them."""
    columns: list[ColumnTreatment]
    """How each column was made."""
    rules: list[RuleBreaches]
    """The declared rules."""
    margins: list[MarginFit]
    """The declared margins."""
    ranking: list[ModelScore]
    """With `compare`, the three models, best first."""
    notes: list[str]
    """What was assumed or left out, and deserves a look."""
    utility: Utility | None
    """Of up to 100,000 synthetic people against the weighted real ones. Null without `report`."""
    disclosure: Disclosure | None
    """Of the same people. Null without `report`."""


class SynthesisAuditResult(ResponseBody):
    """Of a private file against the real rows. It is exact, and for the owner alone."""

    utility: Utility
    """Of the file's first rows, about 100,000 at most."""
    disclosure: Disclosure
    """Of the same rows."""
