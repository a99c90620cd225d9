"""The text form of NNVM graphs."""
