"""Geometry and measuring, on arrays in patient space (LPS, mm)."""
