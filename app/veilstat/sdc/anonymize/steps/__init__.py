"""The steps of a recipe, as a request states them."""

from typing import Annotated

from pydantic import Field

from veilstat.sdc.anonymize.steps.base import (
    MAX_KEY_COLUMNS,
    Chance,
    ColumnNames,
    Effect,
    GroupSize,
    Level,
    NoiseLevel,
    Recoding,
    Share,
)
from veilstat.sdc.anonymize.steps.coarsening import (
    DiversityCriterion,
    Generalize,
    KAnonymize,
    ReachK,
    Round,
    Suppress,
    TopBottomCode,
)
from veilstat.sdc.anonymize.steps.perturbing import (
    AddNoise,
    Microaggregate,
    Pram,
    RandomizedResponse,
    RankSwap,
    Shuffle,
    SwapRecords,
)
from veilstat.sdc.anonymize.steps.replacing import (
    CipherOptions,
    Encrypt,
    Pseudonymize,
    Remove,
    Tokenize,
)
from veilstat.sdc.anonymize.steps.selecting import Decompose, Sample

__all__ = [
    "MAX_KEY_COLUMNS", "AddNoise", "Chance", "CipherOptions", "ColumnNames", "Decompose",
    "DiversityCriterion", "Effect", "Encrypt", "Generalize", "GroupSize", "KAnonymize", "Level",
    "Microaggregate", "NoiseLevel", "Pram", "Pseudonymize", "RandomizedResponse", "RankSwap",
    "ReachK", "Recoding", "Remove", "Round", "Sample", "Share", "Shuffle", "Step", "Suppress",
    "SwapRecords", "Tokenize", "TopBottomCode",
]  # fmt: skip

Step = Annotated[
    Remove | Pseudonymize | Tokenize | Encrypt | Round | TopBottomCode | Generalize | Suppress
    | KAnonymize | Microaggregate | AddNoise | Pram | RandomizedResponse | Sample | Decompose
    | Shuffle | RankSwap | SwapRecords,
    Field(discriminator="method"),
]  # fmt: skip
