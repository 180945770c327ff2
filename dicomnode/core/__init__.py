"""The threshold model, growth and response criteria. Standard library only, no I/O."""
