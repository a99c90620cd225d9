"""Let an input size flow through the nodes in which an exporter froze it.

The model is walked at the sizes that it was written for, and then at others. The second walk rewrites each node that
would not follow, and goes on as if it had been written so.
"""
