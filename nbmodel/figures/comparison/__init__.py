"""Pictures of a comparison: plotly figures, and the HTML that the panel and the saved page share."""

from nbmodel.figures.comparison.activations import feature_maps, histograms
from nbmodel.figures.comparison.charts import drift, error_along_depth, error_by_node

__all__ = ["drift", "error_along_depth", "error_by_node", "feature_maps", "histograms"]
