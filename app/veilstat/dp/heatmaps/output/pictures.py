"""A PNG for each frame, with its time, legend and scale."""

from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from veilstat.dp.heatmaps.output.canvas import FIRST_SHADE, HATCH, INK, PAPER, WITHHELD, Canvas

_MARGIN, _HEADER, _FOOTER = 16, 44, 108
_NARROWEST = 480
_LEGEND_WIDTH = 320


def pictures(canvas: Canvas) -> Iterator[Image.Image]:
    sheet = _sheet(canvas)
    rows, columns = np.indices(canvas.cell_of_pixel.shape)
    hatched = canvas.atlas.withheld.ravel()[canvas.cell_of_pixel] & ((rows + columns) % 7 == 0)
    title_font = ImageFont.load_default(20)
    for shades, label in zip(canvas.shades, canvas.atlas.frames.labels, strict=True):
        pixels = shades.take(canvas.cell_of_pixel)
        pixels[hatched] = HATCH
        picture = sheet.copy()
        picture.paste(Image.fromarray(pixels), (_MARGIN, _HEADER))
        ImageDraw.Draw(picture).text((_MARGIN, 12), label, INK, title_font)
        picture.putpalette(canvas.palette.tobytes())
        yield picture


def _sheet(canvas: Canvas) -> Image.Image:
    """All that the frames have in common, in shades."""
    right, bottom = _MARGIN + canvas.width, _HEADER + canvas.height
    sheet = Image.new("L", (max(right, _NARROWEST) + _MARGIN, bottom + _FOOTER), PAPER)
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(14)
    pen.rectangle((_MARGIN - 1, _HEADER - 1, right, bottom), outline=HATCH)

    bar = canvas.scale_bar
    end = _MARGIN + round(bar.position * canvas.width)
    pen.rectangle((_MARGIN, bottom + 14, end, bottom + 17), INK)
    pen.text((end + 8, bottom + 16), bar.label, INK, font, anchor="lm")

    top = bottom + 60
    pen.text((_MARGIN, top - 22), canvas.atlas.legend, INK, font)
    ramp = np.linspace(FIRST_SHADE, 255, _LEGEND_WIDTH).astype(np.uint8)
    sheet.paste(Image.fromarray(np.tile(ramp, (14, 1))), (_MARGIN, top))
    for tick in canvas.ticks:
        x = _MARGIN + round(tick.position * (_LEGEND_WIDTH - 1))
        pen.line((x, top + 14, x, top + 18), INK)
        pen.text((x, top + 21), tick.label, INK, font, anchor="ma")
    if canvas.atlas.withheld.any():
        left = _MARGIN + _LEGEND_WIDTH + 36
        pen.rectangle((left, top, left + 20, top + 13), WITHHELD, HATCH)
        pen.text((left + 28, top + 7), "Withheld", INK, font, anchor="lm")
    return sheet
