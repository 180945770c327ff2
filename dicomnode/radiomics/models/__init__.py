"""Response models: their file format, training and validation. All are for research use."""
