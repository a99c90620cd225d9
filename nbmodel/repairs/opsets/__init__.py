"""Repairs of version stamps, and of nodes that do not fit theirs."""
