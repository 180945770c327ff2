"""Talk to DICOM peers."""
