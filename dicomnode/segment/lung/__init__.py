"""Outline a lung nodule on CT from one point. `outline.outline_nodule` is the way in."""
