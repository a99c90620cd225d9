import json

import numpy as np
import onnx
import pytest
from PIL import Image
from skimage import data

from nbmodel import gallery
from tests.samples import run

MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def photo(pixels, normalized=True):
    x = np.asarray(Image.fromarray(pixels).resize((224, 224)), np.float32) / 255
    return ((x - MEAN) / STD if normalized else x).transpose(2, 0, 1)[None]


@pytest.mark.parametrize(("build", "joint"), [(gallery.inception_bn, "mixed_3c"), (gallery.edge_detector, "scales")])
def test_only_the_broken_form_fails_and_it_fails_at_a_concat(build, joint):
    onnx.checker.check_model(build(broken=False).to_proto(), full_check=True)
    with pytest.raises(onnx.shape_inference.InferenceError, match=f"Concat, node name: {joint}"):
        onnx.checker.check_model(build().to_proto(), full_check=True)


def test_inception_has_the_published_sizes():
    inferred = onnx.shape_inference.infer_shapes(gallery.inception_bn(broken=False).snapshot.to_proto())
    shapes = {v.name: [d.dim_value for d in v.type.tensor_type.shape.dim] for v in inferred.graph.value_info}
    assert [shapes[name][1:3] for name in ("pool_1", "pool_2", "mixed_3c", "mixed_4e", "mixed_5b")] == [
        [64, 56],
        [192, 28],
        [576, 14],
        [1056, 7],
        [1024, 7],
    ]


def test_inception_answers_depend_on_the_photo_and_are_not_saturated():
    model = gallery.inception_bn(broken=False).to_proto()
    cat, coffee = (run(model, {"data": photo(pixels)})["prob"][0] for pixels in (data.chelsea(), data.coffee()))
    assert np.abs(cat - coffee).sum() > 0.3
    assert 0.01 < cat.max() < 0.95


def test_the_edge_detector_marks_a_step_and_nothing_else():
    step = np.zeros((224, 224, 3), np.uint8)
    step[:, 112:] = 255
    edges = run(gallery.edge_detector(broken=False).to_proto(), {"photo": photo(step, normalized=False)})["edges"][0, 0]
    assert edges[:, 111:113].min() > 0.9
    assert max(edges[:, :96].max(), edges[:, 128:].max()) < 1e-4


def test_control_flow_computes_what_its_text_says():
    signal = np.random.default_rng(0).normal(size=(6, 4)).astype(np.float32) * 3
    state = start = np.float32([0.1, 0.2, 0.3, 0.4])
    gain, branches = 1 / (1 + np.exp(-start)), set()
    for _ in range(3):
        energy = np.linalg.norm(state)
        branches.add(bool(energy > 1))
        if energy > 1:
            state = state / energy * gain
        else:
            for row in signal - signal.mean(0):
                state = state * np.float32([0.9, 0.7, 0.5, 0.3]) + row * gain
    model = gallery.control_flow().to_proto()
    onnx.checker.check_model(model, full_check=True)
    assert branches == {True, False}
    np.testing.assert_allclose(run(model, {"signal": signal, "start": start})["state"], state, rtol=1e-4)


@pytest.mark.hub
def test_resnet_knows_a_cat_and_a_coffee():
    model = gallery.resnet18()
    logits = run(model.to_proto(), {"photo": np.concatenate([photo(data.chelsea()), photo(data.coffee())])})["fc"]
    labels = json.loads(model.snapshot.metadata["labels"])
    assert logits.argmax(1).tolist() == [285, 967]
    assert [labels[285], labels[967]] == ["Egyptian cat", "espresso"]
