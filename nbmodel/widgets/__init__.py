"""The workbench and its panels. Each panel is also a widget of its own, and takes a model, a path or a `State`."""
