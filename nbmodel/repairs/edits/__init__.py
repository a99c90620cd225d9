"""The edits that a user makes by hand, one a file."""
