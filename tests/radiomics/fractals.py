"""Shapes whose dimension is known in closed form, each as a stack of one slice."""

import math

import numpy as np


def _repeated(pattern, times):
    shape = np.ones((1, 1), bool)
    for _ in range(times):
        shape = np.kron(shape, np.array(pattern, bool))
    return shape[None]


def triangle(times):
    return _repeated([[1, 0], [1, 1]], times)


def carpet(times):
    return _repeated([[1, 1, 1], [1, 0, 1], [1, 1, 1]], times)


def cross(times):
    return _repeated([[0, 1, 0], [1, 1, 1], [0, 1, 0]], times)


def board(side):
    return (np.indices((1, side, side)).sum(axis=0) % 2).astype(bool)


def disc(side):
    rows, columns = np.indices((side, side)) - (side - 1) / 2
    return (np.hypot(rows, columns) <= side / 2)[None]


def koch(side):
    points = np.array([0, side - 1], complex)
    for _ in range(6):
        start, third = points[:-1, None], np.diff(points)[:, None] / 3
        points = np.append(start + third * [0, 1, 1 + np.exp(1j * np.pi / 3), 2], points[-1])
    curve = np.zeros((1, side, side), bool)
    curve[0, points.imag.round().astype(int), points.real.round().astype(int)] = True
    return curve


# Each is about as wide as a tumour of 60 mm, and then several times that.
KNOWN = {
    "circle": (1.0, disc(86), disc(243)),
    "Koch curve": (math.log(4, 3), koch(86), koch(243)),
    "Vicsek cross": (math.log(5, 3), cross(4), cross(5)),
    "Sierpinski triangle": (math.log2(3), triangle(6), triangle(8)),
    "Sierpinski carpet": (math.log(8, 3), carpet(4), carpet(5)),
    "chessboard": (2.0, board(86), board(243)),
}
