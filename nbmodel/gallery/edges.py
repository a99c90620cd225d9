"""An edge detector whose filters are designed, so that anyone can judge its output."""

from __future__ import annotations

import numpy as np

from nbmodel.gallery.net import Net
from nbmodel.model import Model

SIZE = 224
LUMA = (0.299, 0.587, 0.114)
SOBEL = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]) / 4
SCALES = {"fine": 1, "medium": 2, "coarse": 4}
_GAINS = (1.5, 1.0, 0.8)


def edge_detector(broken: bool = True) -> Model:
    """Sobel edges at three scales, mixed into one 224×224 picture.

    In the broken model the two pools round down, so the scales come back as 224, 222 and 220 pixels.
    """
    net = Net("edge_detector", "photo", (1, 3, SIZE, SIZE))
    x = net.conv("grey", "photo", np.reshape(LUMA, (1, 3, 1, 1)))
    maps = []
    for name, factor in SCALES.items():
        if factor > 1:
            x = net.pool("AveragePool", f"pool_{name}", x, 3, 2, ceil=not broken)
        maps.append(_edges(net, name, x, factor))
    mixed = net.conv("mix", net.layer("Concat", "scales", *maps, axis=1), np.reshape(_GAINS, (1, 3, 1, 1)))
    return net.model(net.layer("Tanh", "edges", mixed), (1, 1, SIZE, SIZE), {"nbmodel.preprocess": "0..1"})


def _edges(net: Net, name: str, x: str, factor: int) -> str:
    # A border of zeros would itself be an edge.
    border = net.weight(f"border_{name}.pads", [0, 0, 1, 1] * 2, np.int64)
    x = net.layer("Pad", f"border_{name}", x, border, mode="edge")
    x = net.conv(f"sobel_{name}", x, np.stack([SOBEL, SOBEL.T])[:, None], pad=0)
    x = net.layer("ReduceL2", f"strength_{name}", x, axes=[1])
    if factor == 1:
        return x
    scales = net.weight(f"enlarge_{name}.scales", [1, 1, factor, factor])
    return net.layer("Resize", f"enlarge_{name}", x, "", scales, mode="linear")
