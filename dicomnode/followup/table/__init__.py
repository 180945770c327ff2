"""From a table of measurements to an assessment, with no images."""
