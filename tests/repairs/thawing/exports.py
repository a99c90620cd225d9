"""Small networks as an exporter writes them: with the sizes of its example input in every Reshape."""

import numpy as np
from hypothesis import strategies as st
from onnx import TensorProto, checker, helper, numpy_helper, shape_inference

from tests.samples import run

WIDTH = 8


class Export:
    """Builds on `value`, which between blocks is [batch, WIDTH, length]."""

    def __init__(self, batch, length, form):
        self.batch, self.length, self.form = batch, length, form
        self.nodes, self.weights, self.shared, self.value = [], [], {}, "x"
        self.count = 0

    def name(self):
        self.count += 1
        return f"v{self.count}"

    def op(self, op, *inputs, **attrs):
        names = [self.store(item) if isinstance(item, np.ndarray) else item for item in inputs]
        self.value = self.name()
        self.nodes.append(helper.make_node(op, names, [self.value], f"{op}_{self.value}", **attrs))
        return self.value

    def store(self, array):
        self.weights.append(numpy_helper.from_array(array, self.name()))
        return self.weights[-1].name

    def weight(self, *shape):
        return np.random.default_rng(shape).normal(size=shape).astype(np.float32) / 3

    def reshape(self, value, *dims):
        array = np.array(dims, np.int64)
        if self.form == "node":
            target = self.op("Constant", value=numpy_helper.from_array(array))
        elif self.form == "concat":
            target = self.op("Concat", array[:1], array[1:], axis=0)
        elif self.form == "shared":
            target = self.shared[dims] = self.shared.get(dims) or self.store(array)
        else:
            target = array
        return self.op("Reshape", value, target)

    def shuffle(self):
        groups = self.op("Transpose", self.reshape(self.value, self.batch, 2, 4, self.length), perm=[0, 2, 1, 3])
        self.reshape(groups, self.batch, -1, self.length)

    def gain(self):
        self.op("Mul", self.value, self.reshape(self.store(self.weight(WIDTH)), 1, WIDTH, 1))

    def excite(self):
        value = self.value
        means = self.reshape(self.op("GlobalAveragePool", value), self.batch, -1)
        self.op("Mul", value, self.reshape(self.op("Gemm", means, self.weight(WIDTH, WIDTH)), self.batch, WIDTH, 1))

    def rows(self):
        rows = self.reshape(self.op("Transpose", self.value, perm=[0, 2, 1]), self.batch * self.length, WIDTH)
        rows = self.op("Gemm", rows, self.weight(WIDTH, WIDTH))
        self.op("Transpose", self.reshape(rows, self.batch, self.length, WIDTH), perm=[0, 2, 1])

    def attend(self, heads, perm):
        scores = self.op("Softmax", self.op("MatMul", heads, self.op("Transpose", heads, perm=perm)), axis=-1)
        return self.op("MatMul", scores, heads)

    def heads(self):
        tokens = self.reshape(self.op("Transpose", self.value, perm=[0, 2, 1]), self.batch, self.length, 2, 4)
        mixed = self.attend(self.op("Transpose", tokens, perm=[0, 2, 1, 3]), [0, 1, 3, 2])
        self.reshape(self.op("Transpose", mixed, perm=[0, 1, 3, 2]), self.batch, WIDTH, self.length)

    def merged_heads(self):
        mixed = self.attend(self.reshape(self.value, self.batch * 2, 4, -1), [0, 2, 1])
        self.reshape(mixed, self.batch, WIDTH, -1)

    def sequence_first(self):
        steps = self.reshape(self.op("Transpose", self.value, perm=[2, 0, 1]), self.length, self.batch * 2, 4)
        mixed = self.attend(self.op("Transpose", steps, perm=[1, 0, 2]), [0, 2, 1])
        rows = self.reshape(self.op("Transpose", mixed, perm=[1, 0, 2]), self.length * self.batch, WIDTH)
        rows = self.op("Gemm", rows, self.weight(WIDTH, WIDTH))
        self.op("Transpose", self.reshape(rows, self.length, self.batch, WIDTH), perm=[1, 2, 0])

    def token(self):
        self.op("Concat", np.repeat(self.weight(1, WIDTH, 1), self.batch, 0), self.value, axis=2)
        self.length += 1

    def body(self, value, inputs=(), outputs=()):
        outer, self.nodes, self.value = self.nodes, [], value
        self.shuffle()
        inner, self.nodes = self.nodes, outer
        return helper.make_graph(inner, self.name(), list(inputs), [*outputs, described(self.value)])

    def branch(self):
        value = self.value
        self.op("If", np.array(True), then_branch=self.body(value), else_branch=self.body(value))

    def loop(self):
        value, trip, going, carried = self.value, self.name(), self.name(), self.name()
        going = described(going, [], TensorProto.BOOL)
        body = self.body(carried, [described(trip, [], TensorProto.INT64), going, described(carried)], [going])
        self.op("Loop", np.array(2, np.int64), np.array(True), value, body=body)

    def classify(self):
        self.op("Gemm", self.reshape(self.value, self.batch, -1), self.weight(WIDTH * self.length, 3))


def described(name, dims=None, elem_type=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, elem_type, dims)


ANY_LENGTH = ["shuffle", "gain", "excite", "rows", "heads", "merged_heads", "sequence_first", "branch", "loop"]
FORMS = st.sampled_from(["initializer", "node", "concat", "shared"])
BLOCKS = st.lists(st.sampled_from([*ANY_LENGTH, "token"]), min_size=1, max_size=4)


def export(blocks, batch, length, form="initializer", declared=None, annotated=False):
    """The network of these blocks. `declared` is then put in place of the batch size of its input and output."""
    net = Export(batch, length, form)
    for block in blocks:
        getattr(net, block)()
    output = described(net.value, [batch, 3] if blocks[-1] == "classify" else [batch, WIDTH, net.length])
    graph = helper.make_graph(net.nodes, "net", [described("x", [batch, WIDTH, length])], [output], net.weights)
    proto = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    proto = shape_inference.infer_shapes(proto) if annotated else proto
    for value in (*proto.graph.input, *proto.graph.output) if declared else ():
        setattr(
            value.type.tensor_type.shape.dim[0], "dim_param" if isinstance(declared, str) else "dim_value", declared
        )
    return proto


def assert_works(model, blocks, batch, length):
    """`model` is sound, and gives each sample what an export for one sample gives it."""
    assert not [finding for finding in model.findings if finding.severity != "note"]
    checker.check_model(model.to_proto(), full_check=True)
    samples = np.random.default_rng(0).normal(size=(batch, 1, WIDTH, length)).astype(np.float32)
    singles = [result for sample in samples for result in run(export(blocks, 1, length), {"x": sample}).values()]
    (together,) = run(model.to_proto(), {"x": samples[:, 0]}).values()
    np.testing.assert_allclose(together, np.concatenate(singles), rtol=1e-3, atol=1e-4)
