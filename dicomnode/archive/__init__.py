"""Keep files and tables."""
