"""Bayesian partial-volume volumetry of an enhancing tumour on contrast MR."""
