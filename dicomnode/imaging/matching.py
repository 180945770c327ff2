"""Match the lesions of two scans."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from dicomnode.imaging.correspondence import Link, Matching, Spot
from dicomnode.imaging.grid import as_point
from dicomnode.imaging.registration import Alignment
from dicomnode.imaging.volume import covers


def match(
    alignment: Alignment, earlier: Sequence[Spot], later: Sequence[Spot], known: Sequence[Link] = ()
) -> Matching:
    """Link the lesions that lie nearest to each other."""
    before, after = (np.reshape([s.position_mm for s in e], (-1, 3)) for e in (earlier, later))
    expected = alignment.to_later(before)
    apart = np.linalg.norm(expected[:, None] - after, axis=2)
    gains = np.maximum(30 - apart, 0)
    for link in known:
        gains[list(link.earlier)] = gains[:, list(link.later)] = 0
    blind = alignment.volumes is None
    pairs = zip(*linear_sum_assignment(gains, maximize=True), strict=True)
    links = [Link((int(i),), (int(j),), blind) for i, j in pairs if gains[i, j]]
    clear = (
        covers(alignment.earlier, alignment.to_earlier(after)) & (apart > 30).all(0) & (not blind)
    )
    return Matching(
        (*known, *links),
        tuple(map(as_point, expected)),
        tuple(covers(alignment.later, expected).tolist()),
        tuple(clear.tolist()),
    )
