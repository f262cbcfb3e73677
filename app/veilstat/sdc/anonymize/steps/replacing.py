"""Steps that take identifiers out, or put something in their place."""

from typing import Literal, Self

from pydantic import Field, model_validator

from veilstat.core.models import Name, RequestBody
from veilstat.sdc.anonymize.steps.base import ColumnStep, Effect


class Remove(ColumnStep):
    """Leave columns out, even if another step names them."""

    method: Literal["remove"]
    effect = Effect.REPLACES


class Pseudonymize(ColumnStep):
    """Replace values by keyed pseudonyms, which are the same in every table and run."""

    method: Literal["pseudonymize"]
    key: Name = "default"
    """The name of one of the owner's keys. It is made when first used."""
    effect = Effect.REPLACES


class Tokenize(ColumnStep):
    """Replace values by random tokens. `private-tokens.csv` leads back."""

    method: Literal["tokenize"]
    effect = Effect.REPLACES


class CipherOptions(RequestBody):
    key: Name = "default"
    """The name of one of the owner's keys. Encrypting makes it when it is first used."""
    alphabet: str | None = Field(None, min_length=2, max_length=1000)
    """The characters to encrypt. By default digits stay digits, and A to Z keep their case."""
    tweak: str = Field("", max_length=200)
    """Public text that changes the result, so that releases under one key cannot be joined."""

    @model_validator(mode="after")
    def _alphabet_has_no_repeats(self) -> Self:
        if self.alphabet and len(set(self.alphabet)) < len(self.alphabet):
            raise ValueError("the alphabet has a character twice")
        return self


class Encrypt(ColumnStep, CipherOptions):
    """Encrypt values with FF1, keeping their format. `decrypt` undoes it."""

    method: Literal["encrypt", "decrypt"]
    effect = Effect.REPLACES
