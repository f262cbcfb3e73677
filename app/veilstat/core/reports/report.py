"""A report: a verdict in plain words, then sections. One HTML file that loads nothing."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Self

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from veilstat.core.reports import formats
from veilstat.core.verdict import Judgement, Tone

_templates = Environment(
    loader=PackageLoader("veilstat.core.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)

_NUMERIC = re.compile(rf"[<>+-]?\d[\d.,e+-]*%?( to \S+)?|{formats.NO_VALUE}|")


def render(template: str, /, **values: object) -> Markup:
    return Markup(_templates.get_template(template).render(values))  # noqa: S704 - autoescaped


@dataclass(frozen=True)
class Verdict:
    tone: Tone
    headline: str
    explanation: str = ""

    @classmethod
    def of(cls, result: Judgement) -> Self:
        return cls(result.tone, result.verdict, " ".join(result.findings))


@dataclass(frozen=True)
class KeyFigure:
    value: str
    label: str


@dataclass(frozen=True)
class Table:
    """Numbers are rounded for reading, so pass a year or a code as text."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    caption: str = ""

    @property
    def cells(self) -> list[list[str]]:
        return [[formats.cell(value) for value in row] for row in self.rows]

    @property
    def numeric_columns(self) -> list[bool]:
        return [all(map(_NUMERIC.fullmatch, cells)) for cells in zip(*self.cells, strict=True)]


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Note:
    """A paragraph that must not be missed."""

    text: str
    tone: Tone = "caution"


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Plot:
    title: str
    html: Markup
    caption: str = ""
    wide: bool = False
    """Takes the report's full width."""


@dataclass(frozen=True)
class Widget:
    """Markup from a feature's own autoescaped template. Only then may a report run scripts."""

    html: Markup


Block = str | Table | Bullets | Note | Code | Plot | Widget


@dataclass(frozen=True)
class Section:
    """A string is a paragraph. Plots that follow one another stand side by side, if they fit."""

    title: str
    blocks: Sequence[Block]

    @property
    def runs(self) -> list[tuple[str, list[Block]]]:
        """Neighbouring blocks of one type, under that type's name."""
        return [(kind.__name__, list(run)) for kind, run in groupby(self.blocks, key=type)]


@dataclass(frozen=True)
class Report:
    title: str
    verdict: Verdict
    sections: Sequence[Section]
    subtitle: str = ""
    key_figures: Sequence[KeyFigure] = ()

    def html(self) -> str:
        scripts = any(isinstance(block, Widget) for s in self.sections for block in s.blocks)
        filled = replace(self, sections=[section for section in self.sections if section.blocks])
        return render("report.html", report=filled, scripts=scripts)

    def write(self, path: Path) -> None:
        path.write_text(self.html(), encoding="utf-8")
