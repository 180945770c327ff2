"""Draw a lesion on its slices, at one scale and in one window."""

from collections.abc import Iterator, Mapping

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from dicomnode.core.verdicts import Status
from dicomnode.imaging.grid import Floats
from dicomnode.imaging.volume import Values
from dicomnode.results.marks import marked_points
from dicomnode.results.pages import svg, windows
from dicomnode.results.pages.cuts import Cut

_PIXELS = 288
_LEAST_SIDE_MM = 60.0
_MARGIN_MM = 22.0
_SURROUNDINGS_MM = 7.0


def draw_crops(cuts: Mapping[str, tuple[Cut, Values]]) -> dict[str, str]:
    """Return a picture for "then", "now" or both, given each one's cut and its slice's values."""
    if not cuts:
        return {}
    span_mm = max(float(np.ptp(cut.bounds_mm, axis=0).max()) for cut, _ in cuts.values())
    side_mm = max(_LEAST_SIDE_MM, 1.25 * span_mm + 2 * _MARGIN_MM)
    squares = {name: cut.square(plane, side_mm, _PIXELS) for name, (cut, plane) in cuts.items()}
    scans = [cut.moment.lesion.scan for cut, _ in cuts.values()]
    if all(scan.modality == "CT" for scan in scans):
        # Where a lesion is only expected, the place may be off by a whole organ.
        outlined = [name for name, (cut, _) in cuts.items() if cut.contours_mm] or list(cuts)
        around = [_surroundings(cuts[name][0], squares[name], side_mm) for name in outlined]
        window = windows.ct_window(np.concatenate(around), scans[-1].body_part)
    else:
        squares = {name: squares[name] / windows.tissue_level(cuts[name][1]) for name in cuts}
        window = windows.relative_window(list(squares.values()))
    return {
        name: svg.panel(
            svg.SIDE,
            f"{cut.moment.title} {cut.moment.date}",
            [
                svg.raster(window.grey(squares[name]), 0, 0, svg.SIDE, svg.SIDE),
                *_marks(cut, side_mm, svg.NOW if name == "now" else svg.THEN),
                svg.compass(svg.SIDE, *cut.sides),
                svg.scale_bar(svg.SIDE, svg.SIDE / side_mm),
            ],
            f"{cut.address} · {window.name}",
        )
        for name, (cut, _) in cuts.items()
    }


def _placed(cut: Cut, points_mm: Floats, side_mm: float, side: float) -> Floats:
    """Return where points (n, 2) of the cut lie in a square of so many units."""
    return np.asarray(((points_mm - cut.bounds_mm.mean(axis=0)) / side_mm + 0.5) * side)


def _surroundings(cut: Cut, square: Values, side_mm: float) -> Values:
    mask = Image.new("1", square.shape)
    pen = ImageDraw.Draw(mask)
    for contour in cut.contours_mm:
        pen.polygon(_placed(cut, contour, side_mm, _PIXELS).ravel().tolist(), fill=1)
    if not cut.contours_mm:
        pen.point((_PIXELS / 2, _PIXELS / 2), fill=1)
    inside = np.asarray(mask)
    near = ndimage.maximum_filter(inside, 1 + 2 * round(_SURROUNDINGS_MM * _PIXELS / side_mm))
    return np.asarray(square[near & ~inside & np.isfinite(square)])


def _marks(cut: Cut, side_mm: float, colour: str) -> Iterator[str]:
    lesion, middle = cut.moment.lesion, svg.SIDE / 2
    if not cut.contours_mm:
        for x, y in ((1, 0), (-1, 0), (0, 1), (0, -1)):
            tick = [(middle + reach * x, middle + reach * y) for reach in (18, 30)]
            yield svg.line(tick, "#000", 3, opacity=0.7) + svg.line(tick, colour, 1.4)
        state = "Absent" if lesion.verdict.status is Status.ABSENT else "Not assessed"
        yield svg.label(middle, 30, f"{state}: expected here")
    for contour in cut.contours_mm:
        points = _placed(cut, contour, side_mm, svg.SIDE).tolist()
        yield svg.line(points, "#000", 2.6, opacity=0.6) + svg.line(points, colour, 1.4)
    ends, grid = np.array(marked_points(lesion)), cut.stack.grid
    if len(ends) == 4 and (grid.slabs.nearest(ends @ grid.lattice.normal) == cut.index).all():
        for axis in _placed(cut, cut.flat(ends), side_mm, svg.SIDE).reshape(2, 2, 2).tolist():
            yield svg.line(axis, "#000", 0.8, opacity=0.5)
            yield svg.line(axis, colour, 0.8, stroke_dasharray="3 2")
