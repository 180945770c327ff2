"""A DICOM node for tumour follow-up."""

__version__ = "0.1.0"
