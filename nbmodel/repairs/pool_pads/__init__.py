"""`pool-pads`: give pools the rounding and the padding that the rest of the graph implies."""
