"""Partial-volume volumetry: its time beside the script's, and, as a program, its accuracy."""

import argparse
import math
import time
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
import SimpleITK as sitk

from benchmarks.timing import BASELINE, Cost, Row, best_of, run
from dicomnode import segment
from tests.segment.schwannoma import LAYOUTS, NOISES, RADII, discs, head

FIRST_SEED = 10_000
"""The method was tuned on seeds below 1,000."""
HEADS = {
    "Radius 3 mm": {"radius_mm": 3},
    "Radius 4 mm": {"radius_mm": 4},
    "Radius 5 mm": {"radius_mm": 5},
    "Radius 8 mm": {"radius_mm": 8},
    "Radius 15 mm": {"radius_mm": 15},
    "Radius 6 mm, 10 mm in the canal": {"canal_mm": 10},
    "Radius 10 mm, cyst of radius 5 mm": {"radius_mm": 10, "cyst_mm": 5},
    "Radius 6 mm, blurred by 0.6 mm": {"blur_mm": 0.6},
}


def partial_volume(case, rounds):
    """The median fit of tumours 8 to 30 mm across, in 3 mm slices."""
    scans = [head(FIRST_SEED, radius_mm) for radius_mm in (4, 5, 6, 8, 15)]

    def fit():
        seconds = []
        for scan in scans:
            started = time.perf_counter()
            segment.partial_volume(scan.image, *box_of(scan))
            seconds.append(time.perf_counter() - started)
        return Cost(float(np.median(seconds)))

    visits = case / "sparse" / "baseline", case / "sparse" / "followup"
    with TemporaryDirectory() as out:
        script, ours = best_of(rounds, partial(run, [*BASELINE, *visits, out]), fit)
    yield Row("A partial-volume fit, median", ours, "script", script, 10)


def box_of(scan):
    return scan.corners_mm + np.array([[-3], [3]])


def error_percent(image, corners_mm, voxels, seed):
    """Measure at a gain from 0.001 to 1000, with an offset. A refusal gives NaN."""
    random = np.random.default_rng(seed)
    shown = (image + random.uniform(-2000, 2000)) * 10 ** random.uniform(-3, 3)
    try:
        found = segment.partial_volume(shown, *corners_mm)
    except segment.NotAssessedError:
        return math.nan
    return 100 * (sitk.GetArrayViewFromImage(found).sum() / voxels - 1)


def disc_errors(seed, layout, noise):
    values, centres = discs(seed, layout, noise)
    image = sitk.GetImageFromArray(values)
    return [
        error_percent(image, (centre - radius - 3, centre + radius + 3), math.pi * radius**2, seed)
        for centre, radius in zip(centres, RADII, strict=True)
    ]


def head_error(seed, options):
    scan = head(seed, noise=NOISES[seed % 2], **options)
    return error_percent(scan.image, box_of(scan), scan.truth.sum(), seed)


def show(name, errors, *more):
    summary = f"{np.nanmean(np.abs(errors)):.2f}", f"{np.nanmean(errors):+.1f}"
    refused = f"{np.isnan(errors).sum()} of {np.size(errors)}"
    print(f"| {' | '.join([name, *summary, refused, *more])} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100, help="of each slice; 3D has 2/5 as many")
    seeds = range(FIRST_SEED, FIRST_SEED + parser.parse_args().seeds)
    columns = "Mean absolute error, % | Bias, % | Refused"
    print(f"| Discs in, noise | {columns} | By radius 2, 3, 4, 5 |\n|---|---|---|---|---|")
    rows = {
        f"{layout}, {noise} mixing": np.array([disc_errors(seed, layout, noise) for seed in seeds])
        for layout in LAYOUTS
        for noise in NOISES
    }
    for name, errors in (rows | {"all": np.concatenate(list(rows.values()))}).items():
        show(name, errors, ", ".join(f"{each:.1f}" for each in np.nanmean(np.abs(errors), axis=0)))
    print(f"\n| 3 mm slices, 20 % bias field | {columns} |\n|---|---|---|---|")
    heads = []
    for name, options in HEADS.items():
        heads.append([head_error(seed, options) for seed in seeds[: math.ceil(0.4 * len(seeds))]])
        show(name, heads[-1])
    show("all", heads)


if __name__ == "__main__":
    main()
