"""The benchmarks' peer: follow-up as one would script it with pydicom, SimpleITK and highdicom.

Each input folder holds one CT series and one SEG or RTSTRUCT. Lesions are paired by tracking UID,
or else by name. The follow-up's seg.dcm, sr.dcm and results.json are written to OUT_DIR. It uses
none of dicomnode.
"""

import argparse
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from uuid import NAMESPACE_OID, uuid5

import highdicom as hd
import numpy as np
import pydicom
import SimpleITK as sitk
from PIL import Image, ImageDraw
from pydicom.sr.codedict import codes
from scipy.spatial import ConvexHull, QhullError
from scipy.spatial.distance import pdist

_VOLUME_CHANGE = hd.sr.CodedConcept("CHANGE", "99BASELINE", "Change in volume")


@dataclass
class Lesion:
    number: int
    name: str
    volume_mm3: float
    long_axis_mm: float
    mean_hu: float
    change_percent: float | None = None


@dataclass
class Visit:
    """A CT series with its segment numbers as (slice, row, column), and lesions by tracking UID."""

    headers: list[pydicom.Dataset]
    segments: list[hd.seg.SegmentDescription]
    labels: np.ndarray
    lesions: dict[str, Lesion]


def read_visit(folder: Path) -> Visit:
    headers = {path: pydicom.dcmread(path, stop_before_pixels=True) for path in folder.iterdir()}
    by_modality = {header.Modality: path for path, header in headers.items()}
    series_uid = headers[by_modality["CT"]].SeriesInstanceUID
    files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder), series_uid)
    ct = sitk.ReadImage(files if len(files) > 1 else files[0])

    if "SEG" in by_modality:
        seg = hd.seg.segread(by_modality["SEG"])
        segments = [seg.get_segment_description(number) for number in seg.segment_numbers]
        label_image = labels_on(ct, seg)
    else:
        structures = headers[by_modality["RTSTRUCT"]]
        segments = [describe(roi) for roi in structures.StructureSetROISequence]
        label_image = fill_contours(ct, structures)
    return Visit(
        headers=[headers[folder / Path(file).name] for file in files],
        segments=segments,
        labels=sitk.GetArrayFromImage(label_image),
        lesions=measure(ct, label_image, segments),
    )


def labels_on(ct: sitk.Image, seg: hd.seg.Segmentation) -> sitk.Image:
    volume = seg.get_volume(combine_segments=True)
    # highdicom counts axes from the slowest in memory, SimpleITK from the fastest.
    image = sitk.GetImageFromArray(np.ascontiguousarray(volume.array))
    image.SetSpacing(volume.spacing[::-1])
    image.SetDirection(np.fliplr(volume.direction).ravel().tolist())
    image.SetOrigin(volume.position)
    return sitk.Resample(image, ct, interpolator=sitk.sitkNearestNeighbor)


def describe(roi: pydicom.Dataset) -> hd.seg.SegmentDescription:
    kind = codes.SCT.MorphologicallyAbnormalStructure, codes.SCT.Neoplasm
    return hd.seg.SegmentDescription(int(roi.ROINumber), roi.ROIName, *kind, "MANUAL")


def fill_contours(ct: sitk.Image, structures: pydicom.Dataset) -> sitk.Image:
    labels = np.zeros(ct.GetSize()[::-1], np.uint8)
    for roi in structures.ROIContourSequence:
        for contour in roi.ContourSequence:
            points = np.reshape(contour.ContourData, (-1, 3)).tolist()
            indices = [ct.TransformPhysicalPointToIndex(point) for point in points]
            plane = Image.fromarray(labels[indices[0][2]])
            corners = [index[:2] for index in indices]
            ImageDraw.Draw(plane).polygon(corners, int(roi.ReferencedROINumber))
            labels[indices[0][2]] = plane
    image = sitk.GetImageFromArray(labels)
    image.CopyInformation(ct)
    return image


def measure(
    ct: sitk.Image, label_image: sitk.Image, segments: list[hd.seg.SegmentDescription]
) -> dict[str, Lesion]:
    shapes = sitk.LabelShapeStatisticsImageFilter()
    shapes.SetComputePerimeter(False)
    shapes.Execute(label_image)
    hounsfield, labels = sitk.GetArrayViewFromImage(ct), sitk.GetArrayViewFromImage(label_image)
    column_mm, row_mm, _ = ct.GetSpacing()
    lesions = {}
    for segment in segments:
        number, name = int(segment.segment_number), segment.segment_label
        if not shapes.HasLabel(number):
            continue
        starts, sizes = np.reshape(shapes.GetBoundingBox(number), (2, 3))[:, ::-1]
        box = tuple(map(slice, starts, starts + sizes))
        mask = labels[box] == number
        lesions[segment.tracking_uid or hd.UID.from_uuid(uuid5(NAMESPACE_OID, name).hex)] = Lesion(
            number=number,
            name=name,
            volume_mm3=shapes.GetPhysicalSize(number),
            long_axis_mm=max(diameter(np.argwhere(plane) * (row_mm, column_mm)) for plane in mask),
            mean_hu=float(hounsfield[box][mask].mean()),
        )
    return lesions


def diameter(points: np.ndarray) -> float:
    if len(points) < 2:
        return 0.0
    try:
        corners = points[ConvexHull(points).vertices]
    except QhullError:  # The points lie on one line.
        corners = points
    return float(pdist(corners).max())


def segmentation(visit: Visit) -> hd.seg.Segmentation:
    return hd.seg.Segmentation(
        source_images=visit.headers,
        pixel_array=visit.labels,
        segmentation_type=hd.seg.SegmentationTypeValues.BINARY,
        segment_descriptions=visit.segments,
        manufacturer_model_name="Baseline script",
        software_versions="1",
        device_serial_number="1",
        **new_series(number=901),
    )


def report(visit: Visit, seg: hd.seg.Segmentation) -> hd.sr.Comprehensive3DSR:
    device = hd.sr.DeviceObserverIdentifyingAttributes(uid=hd.UID())
    content = hd.sr.MeasurementReport(
        observation_context=hd.sr.ObservationContext(
            observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device)
        ),
        procedure_reported=codes.LN.CTUnspecifiedBodyRegion,
        imaging_measurements=[group(uid, lesion, seg) for uid, lesion in visit.lesions.items()],
    )
    return hd.sr.Comprehensive3DSR([*visit.headers, seg], content, **new_series(number=902))


def group(
    tracking_uid: str, lesion: Lesion, seg: hd.seg.Segmentation
) -> hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations:
    numbers = [
        (codes.SCT.Volume, lesion.volume_mm3, codes.UCUM.CubicMillimeter),
        (codes.SCT.LongAxis, lesion.long_axis_mm, codes.UCUM.Millimeter),
        (codes.DCM.AttenuationCoefficient, lesion.mean_hu, codes.UCUM.HounsfieldUnit),
        (_VOLUME_CHANGE, lesion.change_percent, codes.UCUM.Percent),
    ]
    source = hd.sr.SourceSeriesForSegmentation(seg.ReferencedSeriesSequence[0].SeriesInstanceUID)
    return hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        tracking_identifier=hd.sr.TrackingIdentifier(tracking_uid, lesion.name),
        referenced_segment=hd.sr.ReferencedSegment(
            seg.SOPClassUID, seg.SOPInstanceUID, lesion.number, source_series=source
        ),
        finding_type=codes.SCT.Neoplasm,
        measurements=[
            hd.sr.Measurement(name, value, unit)
            for name, value, unit in numbers
            if value is not None
        ],
    )


def new_series(number: int) -> dict[str, object]:
    return {
        "series_instance_uid": hd.UID(),
        "series_number": number,
        "sop_instance_uid": hd.UID(),
        "instance_number": 1,
        "manufacturer": "Benchmark",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("baseline", "followup", "out"):
        parser.add_argument(name, type=Path, metavar=f"{name.upper()}_DIR")
    folders = parser.parse_args()

    earlier = read_visit(folders.baseline).lesions
    visit = read_visit(folders.followup)
    for uid, lesion in visit.lesions.items():
        if uid in earlier:
            lesion.change_percent = (lesion.volume_mm3 / earlier[uid].volume_mm3 - 1) * 100

    folders.out.mkdir(parents=True, exist_ok=True)
    seg = segmentation(visit)
    seg.save_as(folders.out / "seg.dcm")
    report(visit, seg).save_as(folders.out / "sr.dcm")
    results = {uid: asdict(lesion) for uid, lesion in visit.lesions.items()}
    (folders.out / "results.json").write_text(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
