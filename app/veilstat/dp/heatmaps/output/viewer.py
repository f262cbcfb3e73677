"""The map with a time slider. It carries its own data and loads nothing."""

import zlib
from base64 import b64encode
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from numpy.typing import NDArray

from veilstat.core.reports.report import Widget
from veilstat.dp.heatmaps.output.canvas import FIRST_SHADE, HATCH, WITHHELD, Canvas

_templates = Environment(
    loader=PackageLoader("veilstat.dp.heatmaps.output"), autoescape=True, undefined=StrictUndefined
)


def viewer(canvas: Canvas) -> Widget:
    atlas = canvas.atlas
    colours = [f"#{colour.tobytes().hex()}" for colour in canvas.palette]
    # Only the cells that some pixel shows go in, and only as precisely as they are displayed.
    shown = np.bincount(canvas.cell_of_pixel.ravel(), minlength=atlas.withheld.size) > 0
    cell_of_pixel = (shown.cumsum() - 1)[canvas.cell_of_pixel]
    coarse_values = (atlas.by_cell[:, shown].astype("<f4").view("<u4") + 0x400) & 0xFFFFF800
    html = _templates.get_template("viewer.html").render(
        canvas=canvas,
        labels=atlas.frames.labels,
        ramp=colours[FIRST_SHADE::4],
        withheld_colour=colours[WITHHELD],
        data={
            "labels": atlas.frames.labels,
            "box": vars(atlas.tiling.box),
            "withheld": WITHHELD,
            "hatch": HATCH,
            "palette": _packed(canvas.palette),
            "cellOfPixel": _packed(cell_of_pixel.astype("<u4")),
            "shades": _packed(canvas.shades[:, shown]),
            "values": _packed(coarse_values),
        },
    )
    return Widget(Markup(html))  # noqa: S704 - autoescaped


def _packed(array: NDArray[Any]) -> str:
    return b64encode(zlib.compress(array.tobytes(), 1)).decode()
