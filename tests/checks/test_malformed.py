"""No check and no repair may crash, whatever is done to a model at the protobuf level."""

import random

import pytest
from onnx import AttributeProto

import nbmodel
from tests.injection.networks import graphs
from tests.injection.scoring import generated
from tests.injection.subject import Subject, set_attrs

OPS = "Add AveragePool Cast Concat Constant Conv Crop Gemm If Loop LpPool MatMul MaxPool PRelu Reshape Resize Split"
OPS += " Upsample Scatter ImageScaler ScaledTanh Softmax Transpose Clip Pad Slice Shape Nonsense"
ATTRIBUTES = "pads strides kernel_shape dilations auto_pad ceil_mode group axis axes perm to value transB split scales"
VALUES = (
    0,
    1,
    -1,
    3,
    2**40,
    0.5,
    "VALID",
    "SAME_UPPER",
    "odd",
    [0],
    [1, 1],
    [2, -2],
    [0, 0],
    [3] * 4,
    [1.5] * 4,
    ["a"],
)
ONCE_CRASHED = (261, 578, 631, 1423, 2079, 2382, 2446, 3080, 3558, 4112, 6515, 6838, 8431)


def mutate(subject, rng):
    graph = rng.choice([graph for graph in graphs(subject.graph) if graph.node])
    node, other = rng.choice(graph.node), rng.choice(subject.nodes())
    names = rng.choice((node.input, node.output))
    match rng.randrange(12):
        case 0:
            node.op_type = rng.choice(OPS.split())
        case 1 | 2:
            present = [attribute.name for attribute in node.attribute]
            set_attrs(node, **{rng.choice(present * 4 + ATTRIBUTES.split()): rng.choice((*VALUES, None))})
        case 3:
            del names[rng.randrange(len(names) + 1) :]
        case 4 if names:
            names[rng.randrange(len(names))] = rng.choice(("", "nowhere", *other.output))
        case 5:
            names.extend(other.output)
        case 6 if node.attribute:
            rng.choice(node.attribute).type = rng.choice(AttributeProto.AttributeType.values())
        case 7:
            subject.model.opset_import[0].version = rng.choice((-1, 0, 1, 3, 6, 9, 10, 11, 13, 18, 29, 999))
        case 8:
            tensor = rng.choice(subject.graph.initializer)
            tensor.dims[:] = rng.choice((tensor.dims[::-1], tensor.dims[1:], [0], [-1], tensor.dims[:]))
            tensor.data_type = rng.choice((tensor.data_type, 0, 6, 8, 9, 16, 99))
        case 9 if declared := [*graph.input, *graph.output, *graph.value_info]:
            value = rng.choice(declared)
            rng.choice((value.type, value.type.tensor_type.shape, value)).Clear()
        case 10:
            del rng.choice((graph.input, graph.output))[-1:]
        case _:
            for pool in subject.nodes("MaxPool", "AveragePool"):
                set_attrs(pool, ceil_mode=None)


def diagnose_mutant(seed):
    rng, subject = random.Random(seed), Subject(*generated(seed % 200))
    for _ in range(rng.randint(1, 4)):
        mutate(subject, rng)
    model = nbmodel.load(subject.model).with_target(rng.choice((None, None, None, "1.8", "opset 9")))
    if rng.random() < 0.7:
        ranks = {value.name: len(value.type.tensor_type.shape.dim) for value in model.snapshot.inputs}
        model = model.with_shapes({name: x.shape for name, x in subject.feed.items() if ranks.get(name) == x.ndim})
    described = [finding.to_dict() for finding in (*model.findings, *model.repair().findings)]
    for finding in model.findings[:1]:
        model.minimal(finding)
    model.locate(f"Name:'{subject.graph.node[-1].name}'")
    return described


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_mutated_model_is_diagnosed_without_a_crash():
    for seed in (*range(150), *ONCE_CRASHED):
        assert not [finding for finding in diagnose_mutant(seed) if finding["code"] == "check-failed"], seed
