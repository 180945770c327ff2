"""The coded concepts of a report. Those that no standard has are in one private scheme."""

from typing import NamedTuple

PRIVATE_SCHEME = "99DICOMNODE"
PRIVATE_SCHEME_NAME = "Change of tumour volume against measurement error"


class Code(NamedTuple):
    """A coded concept. Unlike pydicom's, it is equal only to one with the same meaning."""

    value: str
    scheme: str
    meaning: str


class ChangeCodes(NamedTuple):
    """The concepts that state one comparison with an earlier volume."""

    percent: Code
    low: Code
    high: Code
    p: Code
    earlier_volume: Code


def _private(value: str, meaning: str) -> Code:
    return Code(value, PRIVATE_SCHEME, meaning)


def _change(stem: str, subject: str, origin: str, percent: Code | None = None) -> ChangeCodes:
    change = f"{subject} change from {origin}"
    return ChangeCodes(
        percent or _private(stem, change),
        _private(f"{stem}-LO", f"{change}, lower 95% limit"),
        _private(f"{stem}-HI", f"{change}, upper 95% limit"),
        _private(f"{stem}-P", f"{change}, p-value"),
        _private(f"{stem}-VOL", f"{subject} at {origin}"),
    )


# The frame of TID 1500
MEASUREMENT_REPORT = Code("126000", "DCM", "Imaging Measurement Report")
IMAGING_REPORT = Code("18748-4", "LN", "Diagnostic Imaging Report")
LANGUAGE = Code("121049", "DCM", "Language of Content Item and Descendants")
ENGLISH = Code("en", "RFC5646", "English")
OBSERVER_TYPE = Code("121005", "DCM", "Observer Type")
DEVICE = Code("121007", "DCM", "Device")
DEVICE_UID = Code("121012", "DCM", "Device Observer UID")
DEVICE_NAME = Code("121013", "DCM", "Device Observer Name")
PROCEDURE_REPORTED = Code("121058", "DCM", "Procedure reported")
IMAGE_LIBRARY = Code("111028", "DCM", "Image Library")
IMAGE_LIBRARY_GROUP = Code("126200", "DCM", "Image Library Group")
IMAGING_MEASUREMENTS = Code("126010", "DCM", "Imaging Measurements")
# TID 1420, for derived measurements, has no place for a change over time.
TOTALS = _private("TOTALS", "Sum of the lesions of the baseline")
QUALITATIVE_EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
ALGORITHM_NAME = Code("111001", "DCM", "Algorithm Name")
ALGORITHM_VERSION = Code("111003", "DCM", "Algorithm Version")
COMMENT = Code("121106", "DCM", "Comment")
CONCLUSION = Code("121077", "DCM", "Conclusion")

IMAGING_PROCEDURE = Code("363679005", "SCT", "Imaging procedure")
PROCEDURES = {
    "CT": Code("25045-6", "LN", "CT unspecified body region"),
    "MR": Code("25056-3", "LN", "MRI unspecified body region"),
    "PT": Code("44136-0", "LN", "PET unspecified body region"),
}

# A lesion's group, TID 1411
MEASUREMENT_GROUP = Code("125007", "DCM", "Measurement Group")
TRACKING_ID = Code("112039", "DCM", "Tracking Identifier")
TRACKING_UID = Code("112040", "DCM", "Tracking Unique Identifier")
FINDING = Code("121071", "DCM", "Finding")
FINDING_SITE = Code("363698007", "SCT", "Finding Site")
LESION = Code("52988006", "SCT", "Lesion")
LYMPH_NODE = Code("59441001", "SCT", "Lymph node")
TIME_POINT = Code("C2348792", "UMLS", "Time Point")
TIME_POINT_TYPE = Code("126072", "DCM", "Time Point Type")
BASELINE = Code("C1442488", "UMLS", "Baseline")
SOURCE = Code("260753009", "SCT", "Source")
IMAGE_REGION = Code("111030", "DCM", "Image Region")
REFERENCED_SEGMENT = Code("121191", "DCM", "Referenced Segment")
SOURCE_SERIES = Code("121232", "DCM", "Source series for segmentation")

# Units
MM = Code("mm", "UCUM", "millimeter")
MM3 = Code("mm3", "UCUM", "cubic millimeter")
PERCENT = Code("%", "UCUM", "Percent")
DAYS = Code("d", "UCUM", "day")
OUTLINES = Code("{outlines}", "UCUM", "outlines")
NO_UNITS = Code("1", "UCUM", "no units")

# Sizes. OHIF finds the axes by these very spellings.
LONG_AXIS = Code("103339001", "SCT", "Long Axis")
SHORT_AXIS = Code("103340004", "SCT", "Short Axis")
VOLUME = Code("118565006", "SCT", "Volume")
EFFECTIVE_DIAMETER = _private("EFFDIAM", "Effective diameter")
SUM_OF_VOLUMES = Code("C96635", "NCIt", "Sum of Volume")

# Change
FROM_BASELINE = _change("VBASE", "Volume", "baseline")
FROM_PREVIOUS = _change("VPREV", "Volume", "previous")
FROM_NADIR = _change("VNADIR", "Volume", "nadir")
SUM_FROM_BASELINE = _change(
    "SBASE",
    "Sum",
    "baseline",
    Code("C112372", "NCIt", "Percent Change From Baseline in Sum of Volume"),
)
SUM_FROM_PREVIOUS = _change("SPREV", "Sum", "previous")
SUM_FROM_NADIR = _change(
    "SNADIR", "Sum", "nadir", Code("C178054", "NCIt", "Percent Change From Nadir in Sum of Volume")
)
NADIR_P = _private("NADIR-ADJ-P", "Rise from nadir, p-value allowing for nadir bias")
DOUBLING_TIME = _private("VDT", "Volume doubling time")
DOUBLING_TIME_LOW = _private("VDT-LO", "Volume doubling time, lower 95% limit")
DOUBLING_TIME_HIGH = _private("VDT-HI", "Volume doubling time, upper 95% limit")
ERROR_MODEL = _private("ERRMODEL", "Error model")

# Verdicts. RECIST's codes are about diameters, so they cannot stand for these.
RESPONSE = _private("VRESP", "Volumetric response")
RESPONSES = {
    "CR": _private("VCR", "Volumetric complete response"),
    "PR": _private("VPR", "Volumetric partial response"),
    "SD": _private("VSD", "Volumetric stable disease"),
    "PD": _private("VPD", "Volumetric progressive disease"),
    "NE": _private("VNE", "Volumetric response not evaluable"),
}
CAVEAT = _private("CAVEAT", "Caveat")
BORDERLINE = _private("BORDERLINE", "Borderline response")
OUTLINES_FOUND = _private("OUTLINES", "Not assessed")
UNCERTAIN_SIZE = _private("UNCERTAIN", "Uncertain size")
LESION_STATUS = _private("STATUS", "Lesion status")
LESION_STATUSES = {
    "baseline": BASELINE,
    "matched": _private("MATCHED", "Seen before"),
    "new": Code("129721008", "SCT", "New finding"),
    "absent": _private("ABSENT", "Absent"),
    "not-assessed": _private("NOTASSESSED", "Not assessed"),
}
FAILURE_CAUSE = _private("CAUSE", "Could not evaluate")
