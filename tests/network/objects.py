"""Small DICOM files to send, and ways to look at those received."""

from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid


def write_object(folder, sop_class=CTImageStorage, syntax=ExplicitVRLittleEndian, size=2):
    dataset = Dataset()
    dataset.SOPClassUID = sop_class
    dataset.SOPInstanceUID = generate_uid()
    dataset.StudyInstanceUID = dataset.SeriesInstanceUID = "2.25.1"
    dataset.PatientName = "Private^Person"
    dataset.PatientID = "1"
    dataset.EncapsulatedDocument = (bytes(range(251)) * (size // 251 + 1))[:size]
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    path = folder / f"{dataset.SOPInstanceUID}.dcm"
    dataset.save_as(path, enforce_file_format=True)
    return path


def data_set_bytes(path):
    """Return what follows the file meta, whose length is at byte 140, padded to an even length."""
    content = path.read_bytes()
    data_set = content[144 + int.from_bytes(content[140:144], "little") :]
    return data_set + bytes(len(data_set) % 2)


def files_under(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())
