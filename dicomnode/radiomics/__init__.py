"""Radiomic features of a lesion, and response models on them."""
