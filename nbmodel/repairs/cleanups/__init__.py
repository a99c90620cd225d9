"""Rewrites that make a sound model simpler and leave what it computes as it is, one a file."""
