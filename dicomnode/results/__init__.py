"""Turn an assessment into DICOM objects."""
