"""Checks, one family a file: a graph in, problems out."""
