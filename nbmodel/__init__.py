"""See, diagnose, repair and compare neural networks."""
