"""The features of one lesion, in PyRadiomics' convention or the IBSI's."""
