"""The picture of a model's graph.

An `Outline` is the tree of blocks and nodes. A `View` says which of them are open. A `Scene` is where they then lie,
and a `Picture` adds colours and text. The browser, SVG, PNG and plotly all draw the same `Picture`.
"""
