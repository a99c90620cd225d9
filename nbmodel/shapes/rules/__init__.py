"""Shape rules, one family of operators a file. Importing a file registers its rules."""

from nbmodel.shapes.rules import attention, elementwise, indexing, layers, layout, resizing, sequences, sliding, sources

__all__ = ["attention", "elementwise", "indexing", "layers", "layout", "resizing", "sequences", "sliding", "sources"]
