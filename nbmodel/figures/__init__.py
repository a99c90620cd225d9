"""Pure functions from data to plotly figures and to the picture of a graph."""
