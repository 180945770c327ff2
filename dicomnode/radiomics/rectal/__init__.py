"""The MR features of the rectal cancer response model, in that paper's own definitions."""
