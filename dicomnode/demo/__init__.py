"""A generated patient, sent through a node to a small PACS."""
