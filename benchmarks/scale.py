"""`assess --out` on a patient of ten times the size, to see that time and memory keep in step."""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import Row, best_of, in_own_process, run
from tests.nodes import COMMAND

SLICES_PER_LESION = 15


def scale(_, rounds):
    """Ten times the slices and lesions may take ten times as long: a ratio of 0.1."""
    for tracked, how in ((True, "tracked segments"), (False, "lesions in one segment")):
        with TemporaryDirectory() as folder:
            small, large, out = (Path(folder, name) for name in ("small", "large", "out"))
            in_own_process(write_patient, small, 20, tracked)
            in_own_process(write_patient, large, 200, tracked)
            costs = best_of(
                rounds,
                *(
                    lambda p=p, o=out: run([*COMMAND, "assess", p, "--out", o, "--no-pictures"])
                    for p in (large, small)
                ),
            )
        yield Row(f"3,000 slices, 200 {how}", costs[0], "a tenth of it", costs[1], 0.1)


def write_patient(folder, lesions, tracked):
    """One 512 x 512 scan with a ball on every fifteen slices."""
    import numpy as np

    from tests import synthetic

    voxels = synthetic.grid((SLICES_PER_LESION * lesions, 512, 512), (0.7, 0.7), 1)
    blank = np.broadcast_to(np.zeros((512, 512), "<u2"), voxels.shape)
    images = synthetic.series(voxels, pixels=blank)
    ball = synthetic.sphere(synthetic.grid((SLICES_PER_LESION, 20, 20), (0.7, 0.7), 1), 5.5)
    segments = []
    for number, (row, column) in enumerate(
        np.random.default_rng(0).integers(50, 440, (lesions, 2))
    ):
        mask = np.zeros((SLICES_PER_LESION, 512, 512), bool)
        mask[:, row : row + 20, column : column + 20] = ball
        uid = synthetic.new_uid()
        segments.append(
            synthetic.Segment(
                mask, f"L{number}", tracking_uid=uid, first_slice=SLICES_PER_LESION * number
            )
        )
    if not tracked:
        segments = [synthetic.Segment(np.concatenate([each.mask for each in segments]))]
    synthetic.write(folder, images, synthetic.seg(images, segments))
