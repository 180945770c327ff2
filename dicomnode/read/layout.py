"""Set an object's outlines on their images, as regions, refusing those that do not belong there."""

from dataclasses import dataclass

import numpy as np

from dicomnode.core.notes import Note, NoteCode
from dicomnode.imaging.grid import Floats, Grid, Lattice
from dicomnode.imaging.region import Patch, Region, Section
from dicomnode.read.errors import UnreadableError, failing_alone
from dicomnode.read.file import open_dicom
from dicomnode.read.header import Header
from dicomnode.read.outlines import Description, Drawing, Trace, Traced
from dicomnode.read.rtstruct import read_rtstruct
from dicomnode.read.seg import read_seg
from dicomnode.read.source import Source
from dicomnode.read.steps import distinct, slabs_for

_SAMPLES_PER_SECTION = 64


@dataclass(frozen=True, slots=True)
class LaidOut:
    """One outline. Its region is None if it is empty, or if `skipped` says why it has none.

    `beyond_ends` and `out_of_view` are the shares of it that lie where there is no slice, and
    beside the slices.
    """

    description: Description
    region: Region | None = None
    skipped: str | None = None
    notes: tuple[Note, ...] = ()
    beyond_ends: float = 0.0
    out_of_view: float = 0.0


@failing_alone()
def read_drawing(header: Header) -> Drawing:
    """Read the SEG or RTSTRUCT that a header describes."""
    if header.problem:
        raise UnreadableError(header.problem)
    with open_dicom(header.path) as file:
        file.read_identity()
        return read_rtstruct(file) if header.modality == "RTSTRUCT" else read_seg(file)


def lay_out(drawing: Drawing, source: Source | None) -> list[LaidOut]:
    """Return every outline of an object as a region, with its planes' true thicknesses."""
    outlines = drawing.trace(source.stack if source else None)
    planes: dict[tuple[float, ...], Floats] = {}

    def planes_parallel_to(lattice: Lattice) -> Floats:
        key = tuple(lattice.normal.round(9))
        if key not in planes:
            origins = [
                trace.patch.origin_mm
                for outline in outlines
                if outline.lattice and outline.lattice.is_parallel_to(lattice)
                for trace in outline.traces
            ]
            planes[key] = distinct(np.array(origins) @ lattice.normal)
        return planes[key]

    laid_out = []
    for outline in outlines:
        if outline.lattice is None:
            laid_out.append(LaidOut(outline.description, None, outline.skipped, outline.notes))
            continue
        parallel = source and outline.lattice.is_parallel_to(source.stack.grid.lattice)
        grid = source.stack.grid if source and parallel else None
        along = grid.lattice if grid else outline.lattice
        heights = np.array([trace.patch.origin_mm for trace in outline.traces]) @ along.normal
        missing = bool(source and source.missing)
        slabs = slabs_for(distinct(heights), planes_parallel_to(along), drawing, grid, missing)
        indices = slabs.nearest(heights)
        if source and grid:
            _check_references(outline, heights, (slabs.below_mm + slabs.above_mm)[indices], source)
        on_planes: dict[int, list[Trace]] = {}
        for index, trace in zip(indices.tolist(), outline.traces, strict=True):
            on_planes.setdefault(index, []).append(trace)
        sections = [
            Section(_union(on, outline.lattice), float(slabs.below_mm[i]), float(slabs.above_mm[i]))
            for i, on in sorted(on_planes.items())
        ]
        if outline.lattice.normal @ along.normal < 0:
            sections = [Section(s.patch, s.above_mm, s.below_mm) for s in reversed(sections)]
        region = Region(outline.lattice, tuple(sections), outline.full)
        notes = outline.notes + (() if drawing.voxels else _undrawn(outline, heights, region, grid))
        outside = _shares_outside(region, source.stack.grid) if source else (0.0, 0.0)
        laid_out.append(LaidOut(outline.description, region, None, notes, *outside))
    return laid_out


def _check_references(
    outline: Traced, heights: Floats, thicknesses: Floats, source: Source
) -> None:
    grid = source.stack.grid
    for trace, height, thickness in zip(outline.traces, heights, thicknesses, strict=True):
        index = source.stack.index_of(trace.reference) if trace.reference else None
        if index is None:
            continue
        distance_mm = abs(height - grid.slabs.offsets_mm[index])
        reach_mm = max(grid.slabs.below_mm[index], grid.slabs.above_mm[index], thickness / 2)
        if distance_mm > reach_mm + grid.tolerance_mm:
            raise UnreadableError(
                f"The outlines contradict their images: outline {outline.description.number} has "
                f"a plane {distance_mm:.1f} mm from the slice that it refers to."
            )


def _union(traces: list[Trace], lattice: Lattice) -> Patch:
    """Join the frames that one outline has on one plane."""
    first = traces[0].patch
    if len({trace.patch for trace in traces}) == 1:
        return first
    shifts = np.subtract([trace.patch.origin_mm for trace in traces], first.origin_mm)
    corners = np.round(lattice.to_pixels(shifts)).astype(int)
    start = corners.min(axis=0)
    shape = (corners + [trace.patch.shape for trace in traces]).max(axis=0) - start
    if len({trace.reference for trace in traces}) > 1 or shape.max() > 4096:
        raise UnreadableError(
            "One outline has different frames at one position, as in a time series."
        )
    canvas = np.zeros(shape, np.uint8)
    for trace, (top, left) in zip(traces, corners - start, strict=True):
        under = canvas[top : top + trace.patch.shape[0], left : left + trace.patch.shape[1]]
        np.maximum(under, trace.patch.pixels, out=under)
    return Patch.crop(canvas, start @ lattice.steps_mm + first.origin_mm, lattice) or first


def _undrawn(
    outline: Traced, heights: Floats, region: Region, grid: Grid | None
) -> tuple[Note, ...]:
    """Say how the slices were counted that lie between contours and have none."""
    if grid is None or np.diff(np.unique(grid.slabs.nearest(heights))).max(initial=1) < 2:
        return ()
    bridged = min(section.thickness_mm for section in region.sections) > 1.5 * grid.step_mm
    how = "each contour stands for the slices around it" if bridged else "those count as empty"
    remark = f"ROI {outline.description.number} skips slices; {how}."
    return (Note(NoteCode.GEOMETRY, remark),)


def _shares_outside(region: Region, grid: Grid) -> tuple[float, float]:
    def outside(points_mm: Floats) -> tuple[np.ndarray, np.ndarray]:
        beyond = grid.slabs.holding(points_mm @ grid.lattice.normal) < 0
        return beyond, ~grid.in_view(points_mm, slack=1)

    middles = [section.patch.origin_mm for section in region.sections]
    strays = outside(np.array(middles))[0].any() or outside(region.corners_mm())[1].any()
    if not strays and region.lattice.is_parallel_to(grid.lattice):
        return 0.0, 0.0
    shares, weights = [], []
    for section in region.sections:
        marked = np.argwhere(section.patch.pixels)
        sample = marked[:: max(len(marked) // _SAMPLES_PER_SECTION, 1)]
        shares.append(
            np.mean(outside(sample @ region.lattice.steps_mm + section.patch.origin_mm), 1)
        )
        weights.append(section.patch.total * section.thickness_mm)
    beyond_ends, out_of_view = np.average(shares, axis=0, weights=weights).tolist()
    return beyond_ends, out_of_view
