"""The geometry and acquisition of a CT, MR or PET image, classic or enhanced."""

from pydicom.dataset import Dataset

from dicomnode.read.attributes import hint, length_hint, missing, text, whole_number
from dicomnode.read.errors import UnreadableError, attribute_name
from dicomnode.read.file import DicomFile
from dicomnode.read.frames import FrameAttributes, frame_shape, frames_of
from dicomnode.read.header import Acquisition, Frame, Image
from dicomnode.read.phase import is_projection, phase_of


def read_image(file: DicomFile) -> Image:
    """Describe an image, and check that its pixel data is all there."""
    file.read_bulk()
    dataset = file.dataset
    length, _ = file.seek_pixel_data()
    rows, columns = frame_shape(dataset)
    frames = frames_of(dataset)
    bits = len(frames) * rows * columns * whole_number(dataset, "BitsAllocated")
    if length is not None and length < bits // 8:
        raise UnreadableError(f"{attribute_name('PixelData')} is too short for the image's size.")
    series_number, instance_number = hint(dataset, "SeriesNumber"), hint(dataset, "InstanceNumber")
    first = frames[0]
    return Image(
        text(dataset, "FrameOfReferenceUID"),
        rows,
        columns,
        tuple(map(_frame, frames)),
        multi_frame=first.own is not None,
        localiser="LOCALIZER" in text(dataset, "ImageType"),
        series_number=None if series_number is None else int(series_number),
        instance_number=None if instance_number is None else int(instance_number),
        spacing_between_slices_mm=length_hint(
            first.group("PixelMeasuresSequence"), "SpacingBetweenSlices"
        ),
        body_part=text(dataset, "BodyPartExamined"),
        position=text(dataset, "PatientPosition"),
        acquisition=Acquisition(
            length_hint(first.group("PixelMeasuresSequence"), "SliceThickness"),
            text(first.group("CTReconstructionSequence"), "ConvolutionKernel"),
            phase_of(first).contrast.value,
            _sequence(dataset),
        ),
        projection=is_projection(dataset),
    )


def _frame(frame: FrameAttributes) -> Frame:
    origin_mm, lattice = frame.origin_mm(), frame.lattice()
    if origin_mm is None:
        raise missing("ImagePositionPatient")
    if lattice is None:
        raise missing("ImageOrientationPatient")
    content = frame.group("FrameContentSequence")
    phase = (
        hint(content, "TemporalPositionIndex") or hint(content, "TemporalPositionIdentifier"),
        hint(frame.top, "AcquisitionNumber"),
        hint(frame.top, "EchoNumbers") or hint(frame.group("MREchoSequence"), "EffectiveEchoTime"),
    )
    return Frame(origin_mm, lattice, tuple(number or 0.0 for number in phase))


def _sequence(dataset: Dataset) -> str:
    keywords = ("ScanningSequence", "SequenceName", "PulseSequenceName", "AcquisitionContrast")
    return " ".join(filter(None, (text(dataset, keyword) for keyword in keywords)))
