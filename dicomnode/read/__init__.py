"""DICOM files to values."""
