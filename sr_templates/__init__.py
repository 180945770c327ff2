"""Codes and typed builders for TID 1500 tumour follow-up reports, and their reader."""
