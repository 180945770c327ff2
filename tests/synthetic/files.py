"""Save objects as they are, however wrong."""

from pathlib import Path

import pydicom
from pydicom import uid
from pydicom.dataset import Dataset

from tests.synthetic.datasets import new_uid
from tests.synthetic.images import Series


def write(folder, *objects):
    """Write series, data sets and lists of them into a folder, and return the folder."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    for each in objects:
        if not isinstance(each, Dataset):
            write(folder, *(each.images if isinstance(each, Series) else each))
            continue
        syntax = each.file_meta.get("TransferSyntaxUID", uid.ImplicitVRLittleEndian)
        if each.file_meta:
            each.file_meta.MediaStorageSOPInstanceUID = each.SOPInstanceUID
        pydicom.dcmwrite(
            Path(folder, f"{each.Modality}-{new_uid()}.dcm"),
            each,
            implicit_vr=syntax == uid.ImplicitVRLittleEndian,
            little_endian=syntax != uid.ExplicitVRBigEndian,
            force_encoding=True,
        )
    return Path(folder)
