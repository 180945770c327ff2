"""The work of `dicomnode segment`, which is loaded only when that command runs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from dicomnode.cli.output import WRONG_USAGE, fail
from dicomnode.cli.problems import Problem
from dicomnode.cli.terminal import progress
from dicomnode.core.notes import Note, NoteCode
from dicomnode.followup.coverage import cut_short, no_slice_is_due
from dicomnode.followup.folders import files_in
from dicomnode.followup.outliner import Made, nodule_at, tumour_in, unprojected
from dicomnode.imaging.grid import Floats, Grid
from dicomnode.imaging.itk import point_of, volume_of_image
from dicomnode.imaging.volume import Volume, covers
from dicomnode.read.errors import UnreadableError
from dicomnode.read.image_file import (
    IMAGE_SUFFIXES,
    ChoiceError,
    choose_stack,
    is_image_file,
    read_image_file,
    stacks_among,
)
from dicomnode.read.index import read_header
from dicomnode.read.pixels import volume_of
from dicomnode.read.source import Source
from dicomnode.read.stack import Stack
from dicomnode.results.errors import UnpublishableError
from dicomnode.results.outline_files import MOST_LABELS, write_image_file, write_seg_file
from dicomnode.segment.errors import NotAssessedError

Place = Sequence[Sequence[float]]
"""A point, or the two corners of a box."""


@dataclass(slots=True)
class Outcome:
    """The lesions by the number of their point, and all that went wrong."""

    lesions: dict[int, Made] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    series_uid: str | None = None
    written: Path | None = None


@dataclass(frozen=True, slots=True)
class Job:
    """What was asked for. `by_nodule` is None where the method is left open."""

    paths: Sequence[Path]
    places: Sequence[Place]
    in_voxels: bool
    by_nodule: bool | None
    series: str | None
    out: Path | None
    binary: bool
    fill_holes: bool

    def run(self) -> Outcome:
        """Wrong usage ends the command. Bad input and refusals are problems of the outcome."""
        files = [path for path in self.paths if is_image_file(path) and path.is_file()]
        self._check_usage(from_file=bool(files))
        outcome = Outcome()
        try:
            if files:
                self._on_file(files[0], outcome)
            else:
                self._on_dicom(outcome)
        except ChoiceError as error:
            fail(str(error), WRONG_USAGE)
        except UnreadableError as error:
            outcome.problems.append(
                {"file": str(files[0]) if files else None, "reason": str(error)}
            )
        except NotAssessedError as error:
            outcome.problems.append({"file": None, "reason": f"Nothing was outlined: {error}."})
        except (UnpublishableError, OSError) as error:
            outcome.problems.append({"file": None, "reason": str(error)})
        return outcome

    def _check_usage(self, *, from_file: bool) -> None:
        if len(self.places) > MOST_LABELS:
            fail(f"Give at most {MOST_LABELS} points.", WRONG_USAGE)
        if from_file and (len(self.paths) > 1 or self.series):
            fail("An image file must be the only PATH, and has no --series.", WRONG_USAGE)
        suffixes = IMAGE_SUFFIXES if from_file else (*IMAGE_SUFFIXES, ".dcm")
        if self.out and not self.out.name.endswith(suffixes):
            why = " A SEG needs DICOM images." if self.out.suffix == ".dcm" else ""
            fail(f"--out must end in one of {', '.join(suffixes)}.{why}", WRONG_USAGE)
        if self.out and not self.out.parent.is_dir():
            fail(f"There is no folder {self.out.parent} for --out.", WRONG_USAGE)

    def _spare(self, inputs: Sequence[Path]) -> None:
        for path in inputs:
            with suppress(OSError):
                if self.out and self.out.samefile(path):
                    fail(f"--out would overwrite {path}, which is an input.", WRONG_USAGE)

    def _points(self, dimensions: int) -> list[Floats]:
        if any(len(point) < dimensions for each in self.places for point in each):
            fail("The scan has three dimensions, so a point needs three numbers.", WRONG_USAGE)
        return [np.array([point_of(point) for point in each]) for each in self.places]

    def _on_file(self, path: Path, outcome: Outcome) -> None:
        self._spare([path])
        image = read_image_file(path)
        places = self._points(image.GetDimension())
        if self.in_voxels:
            places = [np.array([_on_image(image, point) for point in each]) for each in places]
        by_nodule = len(places[0]) == 1 if self.by_nodule is None else self.by_nodule
        volume = volume_of_image(image, "CT" if by_nodule else "MR")
        self._outline_all(volume, places, outcome, by_nodule=by_nodule)
        if self.out and outcome.lesions:
            write_image_file(self.out, outcome.lesions, image, binary=self.binary)
            outcome.written = self.out

    def _on_dicom(self, outcome: Outcome) -> None:
        places, (files, headers) = self._points(3), files_in(self.paths)
        self._spare(files)
        headers += map(read_header, progress(files, "Reading headers"))
        outcome.problems += (
            {"file": str(h.path), "reason": h.problem} for h in headers if h.problem
        )
        stack = choose_stack(self._likely(stacks_among(headers), places), self.series)
        header = stack.slices[0].header
        outcome.series_uid = header.series_uid
        if self.in_voxels:
            places = [_on_grid(stack.grid, each) for each in places]
        if header.modality == "PT" and self.by_nodule is None:
            raise UnreadableError("The methods are for CT and contrast MR, and this series is PET.")
        if stack.grid.step_mm <= 0:
            raise UnreadableError("The series has one slice, and does not say how thick it is.")
        by_nodule = header.modality == "CT" if self.by_nodule is None else self.by_nodule
        self._outline_all(volume_of(unprojected(stack)), places, outcome, by_nodule=by_nodule)
        outcome.notes += _doubts(outcome.lesions, stack)
        if self.out and outcome.lesions:
            if is_image_file(self.out):
                write_image_file(self.out, outcome.lesions, stack.grid, binary=self.binary)
            else:
                write_seg_file(self.out, outcome.lesions, stack, binary=self.binary)
            outcome.written = self.out

    def _likely(self, stacks: list[Stack], places: Sequence[Floats]) -> list[Stack]:
        """Leave out PET, projections, and the scans that hold no place, if others remain."""
        if self.series:
            return stacks
        stacks = [each for each in stacks if each.slices[0].header.modality != "PT"] or stacks
        stacks = [each for each in stacks if not each.slices[0].image.projection] or stacks
        if self.in_voxels:
            return stacks
        centres_mm = np.array([each.mean(axis=0) for each in places])
        return [each for each in stacks if covers(each.grid, centres_mm).any()] or stacks

    def _outline_all(
        self, volume: Volume, places: Sequence[Floats], outcome: Outcome, *, by_nodule: bool
    ) -> None:
        for number, points_mm in enumerate(places, 1):
            try:
                made = (
                    nodule_at(volume, points_mm)
                    if by_nodule
                    else tumour_in(
                        volume, points_mm, is_box=len(points_mm) > 1, fill_holes=self.fill_holes
                    )
                )
                for other, earlier in outcome.lesions.items():
                    if made.region.meets(earlier.region):
                        raise NotAssessedError(f"it overlaps lesion {other}")
                outcome.lesions[number] = made
            except NotAssessedError as error:
                reason = f"Lesion {number} was not outlined: {error}."
                outcome.problems.append({"file": None, "number": number, "reason": reason})


def _doubts(lesions: Mapping[int, Made], stack: Stack) -> Iterator[Note]:
    source = Source(stack, by_uid=True, missing=0)
    for number, made in lesions.items():
        if why := cut_short(made.region, made.region, source):
            yield Note(NoteCode.CUT_SHORT, f"Lesion {number} {why}, so it may be larger.")
        elif not no_slice_is_due(made.region, source):
            remark = f"A slice seems to be missing at lesion {number}, so it may be inexact."
            yield Note(NoteCode.MISSING_IMAGES, remark)


def _on_image(image: sitk.Image, voxel: Floats) -> Sequence[float]:
    index = voxel[: image.GetDimension()].tolist()
    return point_of(image.TransformContinuousIndexToPhysicalPoint(index))


def _on_grid(grid: Grid, voxels: Floats) -> Floats:
    """Slices count along the normal, as ITK orders a series. Beyond the ends they run on evenly."""
    levels, numbers = voxels[:, 2], np.arange(len(grid))
    origins_mm = np.array([np.interp(levels, numbers, axis) for axis in grid.origins_mm.T]).T
    beyond_mm = np.outer(levels - levels.clip(0, len(grid) - 1), grid.lattice.normal * grid.step_mm)
    return np.asarray(origins_mm + beyond_mm + voxels[:, 1::-1] @ grid.lattice.steps_mm)
