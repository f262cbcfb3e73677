"""Keeps rare real households from being drawn again, member for member."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from veilstat.core.arrays import Flags, Integers
from veilstat.sdc.synthesis.chain import Chain
from veilstat.sdc.synthesis.households import Layout
from veilstat.sdc.synthesis.survey import Survey
from veilstat.sdc.synthesis.variables import Frame

LEAST_MEMBERS = 3
"""Smaller households match real ones by chance so often that a match tells nothing."""
_COMMON = 3
_MAX_DECOYS = 50_000


@dataclass(frozen=True)
class RareHouseholds:
    columns: list[str]
    signatures: Integers

    @classmethod
    def find(cls, survey: Survey, chain: Chain, rng: np.random.Generator) -> Self:
        """The rare ones by stratum, age and sex, or by every column where age is unknown.

        As many decoys are drawn from the model, so that a gap in a large population is no proof
        of a real household.
        """
        layout = survey.sample.layout
        large = np.flatnonzero(layout.sizes >= LEAST_MEMBERS)
        if not len(large):
            return cls([], large)
        steps = chain.steps
        if survey.roles.age in survey.member_columns:
            steps = steps[: len(survey.member_columns)]
        drawn = [step.variable.name for step in steps]
        columns = [name for name in [survey.stratum.name, *drawn] if name in survey.columns]
        real = layout.signatures([survey.columns[name].cells.levels for name in columns])[large]
        signatures, counts = np.unique(real, return_counts=True)

        some = rng.permutation(large)[:_MAX_DECOYS]
        decoy_layout = Layout(layout.sizes[some])
        frame = replace(chain, steps=steps, splitters=[]).draw(
            survey.strata[some], decoy_layout, rng
        )
        decoys = decoy_layout.signatures([frame[name].levels for name in columns])
        return cls(
            columns, np.setdiff1d(np.append(signatures, decoys), signatures[counts >= _COMMON])
        )

    def matches(self, frame: Frame, layout: Layout) -> Flags:
        if not len(self.signatures):
            return np.zeros(len(layout.sizes), dtype=np.bool_)
        return np.isin(
            layout.signatures([frame[name].levels for name in self.columns]), self.signatures
        )
