"""Real models to inject faults into."""

import numpy as np
import onnx

from nbmodel import gallery
from tests.injection.scoring import inject
from tests.samples import hub_model


def _from_gallery(model):
    proto, rng = model.to_proto(), np.random.default_rng(0)
    facts = {value.name: model.shapes[value.name] for value in model.snapshot.inputs}
    shapes = {name: [dim if isinstance(dim, int) else 2 for dim in fact.shape] for name, fact in facts.items()}
    return proto, {name: np.asarray(rng.random(shapes[name]) + 2, fact.dtype) for name, fact in facts.items()}


def _minilm():
    tokens = np.arange(1000, 1016).reshape(2, 8)
    feed = {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": np.zeros_like(tokens)}
    return onnx.load(hub_model("minilm")), feed


REAL = {
    "edge-detector": lambda: _from_gallery(gallery.edge_detector(broken=False)),
    "control-flow": lambda: _from_gallery(gallery.control_flow()),
    "inception-bn": lambda: _from_gallery(gallery.inception_bn(broken=False)),
    "minilm": _minilm,
}


def real_cases(name, kinds, seeds):
    model, feed = REAL[name]()
    return filter(None, (inject(kind, model, feed, seed) for kind in kinds for seed in range(seeds)))
