"""Small models for the panels' tests."""

import nbmodel
from tests.samples import parse


def pooled(ceil=0, size="8, 8"):
    """Two branches that halve the picture. Unless the pool rounds up, they disagree."""
    text = f"""
    g (float[1, 3, {size}] x) => (float[1, 7, ?, ?] y) {{
        [pool] p = MaxPool <kernel_shape = [3, 3], strides = [2, 2], ceil_mode = {ceil}> (x)
        [act] a = Relu (p)
        [conv] c = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (x, w)
        [join] y = Concat <axis = 1> (a, c)
    }}"""
    return nbmodel.load(parse(text, w=(4, 3, 3, 3)))
