"""The greatest distances between a mesh's vertices, sought on convex hulls only."""

import math

import numpy as np
from numpy.typing import NDArray

from dicomnode.imaging.grid import Floats
from dicomnode.radiomics.engine.compiled import compiled

Ends = NDArray[np.int16]

NO_VERTEX = -1
_ONES = np.ones(3)


def diameters_mm(
    along_x: Ends, along_y: Ends, spacing_mm: tuple[float, ...]
) -> tuple[float, float, float, float]:
    """Return the diameters within a plane of equal z, of equal y and of equal x, and in 3D.

    `along_x[z, y]` holds the least and greatest x of the vertices on that line, and `along_y[z, x]`
    their y, all in half voxels.
    """
    z, y, x = (mm / 2 for mm in spacing_mm)
    rows, columns = along_x.shape[1], along_y.shape[1]
    in_slice, corners = _in_planes(along_x, columns, (z, y, x))
    in_column, _ = _in_planes(along_x.transpose(1, 0, 2), columns, (y, z, x))
    in_row, _ = _in_planes(along_y.transpose(1, 0, 2), rows, (x, z, y))
    # A corner of the hull in 3D is a corner of its slice's hull.
    radii = np.sqrt((corners * corners).dot(_ONES))
    order = (-radii).argsort()
    known = max(in_slice, in_column, in_row)
    return in_slice, in_column, in_row, _across(corners.take(order, axis=0), radii[order], known)


def _in_planes(
    ends: Ends, width: int, steps_mm: tuple[float, float, float]
) -> tuple[float, Floats]:
    """Return the greatest diameter of any plane, and the corners (n, 3) of all planes' hulls.

    The corners are measured from the middle of the block, whose lines are `width` long.
    """
    corners = np.empty((ends.size, 3))
    chain = np.empty((ends.shape[1], 2), np.int64)
    diameter, count = _hulls(np.ascontiguousarray(ends), width, steps_mm, chain, corners)
    return diameter, corners[:count]


@compiled
def _hulls(
    ends: Ends,
    width: int,
    steps_mm: tuple[float, float, float],
    chain: NDArray[np.int64],
    corners: Floats,
) -> tuple[float, int]:
    """Take each plane's hull by Andrew's monotone chain, one side and then the other."""
    u = np.uint64
    count, widest = 0, 0.0
    for plane in range(len(ends)):
        first = second = count
        for side in range(2):
            held, second = 0, count
            for line in range(ends.shape[1]):
                end = ends[plane, line, side]
                if end == NO_VERTEX:
                    continue
                while held >= 2:
                    line_0, end_0 = chain[u(held - 2), 0], chain[u(held - 2), 1]
                    line_1, end_1 = chain[u(held - 1), 0], chain[u(held - 1), 1]
                    turn = (end_1 - end_0) * (line - line_0) - (end - end_0) * (line_1 - line_0)
                    if turn * (2 * side - 1) > 0:
                        break
                    held -= 1
                chain[u(held), 0], chain[u(held), 1] = line, end
                held += 1
            for at in range(held):
                corners[count, 0] = (plane + 1 - len(ends) / 2) * steps_mm[0]
                corners[count, 1] = (chain[at, 0] + 1 - ends.shape[1] / 2) * steps_mm[1]
                corners[count, 2] = (chain[at, 1] + 1 - width / 2) * steps_mm[2]
                count += 1
        for i in range(first, second):  # a diameter joins opposite sides
            for j in range(second, count):
                down = corners[u(i), 1] - corners[u(j), 1]
                across = corners[u(i), 2] - corners[u(j), 2]
                square = down * down + across * across
                widest = square if square > widest else widest
    return math.sqrt(widest), count


@compiled
def _across(points: Floats, radii: Floats, known: float) -> float:
    """Return the greatest distance between points (n, 3) that come by falling radius."""
    for i in range(len(radii)):
        widest = known * known
        for j in range(i):
            if radii[i] + radii[j] <= known:
                break
            z, y = points[i, 0] - points[j, 0], points[i, 1] - points[j, 1]
            x = points[i, 2] - points[j, 2]
            square = z * z + y * y + x * x
            widest = square if square > widest else widest
        known = math.sqrt(widest)
    return known
