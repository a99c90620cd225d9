"""Repairs, one a file: which problems it answers and which edits it proposes."""
