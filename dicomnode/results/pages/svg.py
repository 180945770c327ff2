"""What the pictures have in common: their frame, lettering, colours and scale bar."""

import base64
import math
import textwrap
from collections.abc import Iterable, Sequence
from html import escape
from io import BytesIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image

SIDE = 200
"""The side of a crop, in the units of every picture. A caption lies above it and below it."""
BAND = 18
HEIGHT = SIDE + 2 * BAND
THEN, NOW = "#4fc8ff", "#ffb81f"
LIGHT, DIM = "#f2f4f7", "#aab3c0"


def picture(width: float, parts: Iterable[str]) -> str:
    """Return a whole picture. Its origin is the corner of the crop, below the upper caption."""
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{HEIGHT}" '
        f'viewBox="0 {-BAND} {width} {HEIGHT}" font-size="10.5" '
        f'font-family="DejaVu Sans, Verdana, sans-serif">{"".join(parts)}</svg>'
    )


def panel(width: float, title: str, parts: Iterable[str], caption: str = "") -> str:
    """Return a picture on black, between its captions."""
    ground = tag("rect", y=-BAND, width=width, height=HEIGHT, fill="#000")
    inside = tag("svg", "".join(parts), width=width, height=SIDE)
    size = min(11, 1.6 * width / (len(title) or 1))
    above = text(width / 2, -5, title, LIGHT, font_weight="bold", font_size=size)
    return picture(width, [ground, inside, above, text(width / 2, SIDE + 13, caption, DIM)])


def notice(width: float, title: str, words: str, caption: str = "") -> str:
    """Return a panel that says why there is no picture."""
    lines = textwrap.wrap(words, int(width / 6.8))
    top = SIDE / 2 - 7 * len(lines) + 10
    parts = (text(width / 2, top + 14 * at, line, DIM) for at, line in enumerate(lines))
    return panel(width, title, parts, caption)


def tag(name: str, content: str = "", **attributes: float | str) -> str:
    """Return an element.

    >>> tag("path", stroke_width=1 / 3)
    '<path stroke-width="0.333333"></path>'
    """
    written = (
        f'{key.replace("_", "-")}="{value if isinstance(value, str) else f"{value:g}"}"'
        for key, value in attributes.items()
    )
    return f"<{name} {' '.join(written)}>{content}</{name}>"


def text(
    x: float, y: float, words: str, fill: str, anchor: str = "middle", **more: float | str
) -> str:
    """Return one line of text."""
    return tag("text", escape(words), x=x, y=y, fill=fill, text_anchor=anchor, **more)


def label(x: float, y: float, words: str) -> str:
    """Return text on a dark plate, which can be read on any grey."""
    width = 6 + 6.2 * len(words)
    return _plate(x - width / 2, y - 10.5, width, 13.5) + text(x, y, words, LIGHT)


def _plate(x: float, y: float, width: float, height: float) -> str:
    return tag("rect", x=x, y=y, width=width, height=height, rx=2, fill="#000", fill_opacity=0.6)


def line(points: Iterable[Sequence[float]], stroke: str, width: float, **more: float | str) -> str:
    """Return a line through points (x, y)."""
    style = {"fill": "none", "stroke_linejoin": "round"} | more
    through = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return tag("polyline", "", points=through, stroke=stroke, stroke_width=width, **style)


def raster(pixels: NDArray[np.uint8], x: float, y: float, width: float, height: float) -> str:
    """Return grey or RGB pixels, stretched over a rectangle."""
    file = BytesIO()
    Image.fromarray(pixels).save(file, "PNG", compress_level=3)
    href = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
    return tag("image", x=x, y=y, width=width, height=height, preserveAspectRatio="none", href=href)


def compass(width: float, left: str, right: str, top: str, bottom: str) -> str:
    """Return the letters that say which way the patient lies."""
    return (
        label(5 + 3 * len(left), SIDE / 2 + 4, left)
        + label(width - 5 - 3 * len(right), SIDE / 2 + 4, right)
        + label(width / 2, 12, top)
        + label(width / 2, SIDE - 4, bottom)
    )


def scale_bar(width: float, units_per_mm: float) -> str:
    """Return a bar of a round length, for the lower right corner."""
    length_mm = round_step(0.14 * SIDE / units_per_mm)
    right, y = width - 7, SIDE - 7
    left = right - length_mm * units_per_mm
    bar = [(left, y - 3), (left, y), (right, y), (right, y - 3)]
    words = f"{length_mm:g} mm"
    start = min(left, right - 6.8 * len(words)) - 3
    plate = _plate(start, y - 17, right + 3 - start, 21)
    return plate + line(bar, LIGHT, 1.2) + text(right, y - 6, words, LIGHT, "end")


def round_step(least: float) -> float:
    """Return the first of 1, 2, 5, 10, 20 ... that reaches a number.

    >>> [round_step(least) for least in (0.3, 1, 11, 600)]
    [0.5, 1.0, 20.0, 1000.0]
    """
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
