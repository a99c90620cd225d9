"""Seeded healthy networks that vary in topology, naming, opset, free sizes and stored shapes."""

import random
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

OPSETS = (7, 8, 9, 10, 11, 11, 12, 13, 13, 14, 16, 17, 18, 19, 21, 22, 24, 26)
# The opset since which an operator takes its lists as inputs.
INPUTS_SINCE = {"Clip": 11, "Pad": 11, "Slice": 10, "Split": 13, "Squeeze": 13, "Unsqueeze": 13, "ReduceSum": 13}
INPUTS_SINCE |= {"ReduceMean": 18, "ReduceMax": 18, "Upsample": 9}
_NAMING = (
    lambda op, n: (f"/net/{op}_{n}", f"/net/{op}_{n}_output_0"),
    lambda op, n: (f"{op}_{n}", str(900 + n)),
    lambda op, n: (f"{op.lower()}{n}", f"{op.lower()}{n}"),
    lambda op, n: (f"model/layer_{n}/{op}", f"model/layer_{n}/{op}:0"),
    lambda op, n: ("", f"v{n}"),
)


class Map(NamedTuple):
    name: str
    channels: int
    size: tuple[int, int]


class Network:
    def __init__(self, seed):
        self.rng, self.values = random.Random(seed), np.random.default_rng(seed)
        self.opset, self.naming = self.rng.choice(OPSETS), self.rng.choice(_NAMING)
        self.rounds_up = self.opset >= 10 and self.rng.random() < 0.7
        self.has_constant_nodes = self.opset >= 9 and self.rng.random() < 0.3
        self.batch = self.rng.choice((1, 2, 3))
        self.nodes, self.weights, self.inputs, self.feed, self.numbers = [], [], [], {}, count(1)

    def add(self, op, *inputs, outputs=1, **attrs):
        name, output = self.naming(op, next(self.numbers))
        made = [output, *(f"{output}.{at}" for at in range(1, outputs))]
        inputs = [given if isinstance(given, str) else self.constant(given) for given in inputs]
        self.nodes.append(helper.make_node(op, inputs, made, name, **attrs))
        return made if outputs > 1 else output

    def listed(self, op, x, outputs=1, attrs=None, **lists):
        """An operator whose `lists` are attributes or inputs, as the opset wants them."""
        if self.opset < INPUTS_SINCE[op]:
            return self.add(op, x, outputs=outputs, **lists, **attrs or {})
        arrays = [np.array(v, np.float32 if np.array(v).dtype.kind == "f" else np.int64) for v in lists.values()]
        return self.add(op, x, *arrays, outputs=outputs, **attrs or {})

    def constant(self, values):
        array = values if isinstance(values, np.ndarray) else np.array(values, np.int64)
        if self.has_constant_nodes and array.size < 40:
            return self.add("Constant", value=numpy_helper.from_array(array))
        self.weights.append(numpy_helper.from_array(array, f"w.{next(self.numbers)}"))
        return self.weights[-1].name

    def random(self, *shape, fan_in=1):
        return np.asarray(self.values.normal(size=shape) / fan_in**0.5, np.float32)

    def input(self, name, array, dims):
        self.feed[name] = array
        self.inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), dims))
        return name

    @contextmanager
    def body(self, inputs=()):
        graph = helper.make_graph([], f"body{next(self.numbers)}", inputs, [])
        outer, self.nodes = self.nodes, []
        yield graph
        graph.node.extend(self.nodes)
        self.nodes = outer

    def then(self, x, op, *inputs, **attrs):
        return x._replace(name=self.add(op, x.name, *inputs, **attrs))

    def conv(self, x, filters=None, kernel=3, stride=1, group=1):
        filters, depth = filters or self.rng.choice((4, 6, 8, 12, 16)), x.channels // group
        weights = self.random(filters, depth, kernel, kernel, fan_in=depth * kernel**2), self.random(filters, fan_in=9)
        attrs = {"kernel_shape": [kernel] * 2, "pads": [kernel // 2] * 4, "strides": [stride] * 2}
        name = self.add("Conv", x.name, *weights, **attrs, **({"group": group} if group > 1 else {}))
        return Map(name, filters, tuple(-(-n // stride) for n in x.size))

    def layer(self, x, *args, **options):
        x = self.conv(x, *args, **options)
        if self.rng.random() < 0.25:
            x = self.then(x, "BatchNormalization", *(abs(self.random(x.channels)) / 2 + 0.5 for _ in range(4)))
        kind = self.rng.choice(("Relu", "Relu", "Tanh", "PRelu", "Clip"))
        if kind == "Clip":
            return x._replace(name=self.listed("Clip", x.name, min=0.0, max=6.0))
        return self.then(x, kind, *([self.random(x.channels, 1, 1)] if kind == "PRelu" else []))

    def pool(self, x, kernel, stride=2, pad=0, ceil=False):
        attrs = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [pad] * 4}
        x = self.then(x, self.rng.choice(("MaxPool", "AveragePool")), **attrs, **({"ceil_mode": 1} if ceil else {}))
        return x._replace(size=tuple((n + 2 * pad - kernel + ceil * (stride - 1)) // stride + 1 for n in x.size))

    def join(self, *maps):
        return Map(self.add("Concat", *(x.name for x in maps), axis=1), sum(x.channels for x in maps), maps[0].size)

    def dense(self, x, width, units):
        if self.rng.random() < 0.7:
            return self.add("Gemm", x, self.random(units, width, fan_in=width), self.random(units), transB=1)
        return self.linear(x, width, units)

    def linear(self, x, width, units):
        return self.add("Add", self.add("MatMul", x, self.random(width, units, fan_in=width)), self.random(units))

    def finish(self, outputs, rank):
        outputs = [_floats(name, rank) for name in outputs]
        imports = [helper.make_opsetid("", self.opset)]
        graph = helper.make_graph(self.nodes, "network", self.inputs, outputs, self.weights)
        model = helper.make_model(
            graph, opset_imports=imports, ir_version=max(4, helper.find_min_ir_version_for(imports))
        )
        model = onnx.shape_inference.infer_shapes(model, strict_mode=True, data_prop=True)
        if self.rng.random() < 0.65:
            for graph in graphs(model.graph):
                del graph.value_info[:]
        return model, self.feed


def graphs(graph):
    yield graph
    for attribute in (attribute for node in graph.node for attribute in node.attribute if attribute.HasField("g")):
        yield from graphs(attribute.g)


def _floats(name, rank=4):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * rank)


def _residual(net, x):
    return net.then(net.then(net.conv(net.layer(x), x.channels), "Add", x.name), "Relu")


def _inception(net, x):
    return net.join(net.layer(x, kernel=1), net.layer(x), net.layer(net.pool(x, 3, 1, 1), kernel=1))


def _fire(net, x):
    x = net.layer(x, kernel=1)
    return net.join(net.layer(x, kernel=1), net.layer(x))


def _grouped(net, x):
    x = net.layer(x, net.rng.choice((8, 16)), kernel=1)
    return net.layer(x, x.channels, group=net.rng.choice((2, 4, x.channels)))


def _shuffle(net, x):
    split = net.add("Reshape", x.name, [0, 2, x.channels // 2, *x.size])
    return x._replace(name=net.add("Reshape", net.add("Transpose", split, perm=[0, 2, 1, 3, 4]), [0, -1, *x.size]))


def _gate(net, x):
    mean = net.listed(net.rng.choice(("ReduceMean", "ReduceMax")), x.name, attrs={"keepdims": 0}, axes=[2, 3])
    gains = net.add("Sigmoid", net.dense(mean, x.channels, x.channels))
    return net.then(x, "Mul", net.listed("Unsqueeze", gains, axes=[2, 3]))


def _channels_last(net, x):
    mixed = net.linear(net.add("Transpose", x.name, perm=[0, 2, 3, 1]), x.channels, 8)
    return net.layer(Map(net.add("Transpose", mixed, perm=[0, 3, 1, 2]), 8, x.size))


def _halves(net, x):
    first, second = net.listed("Split", x.name, 2, {"axis": 1}, split=[x.channels // 2] * 2)
    return net.join(
        Map(first, x.channels // 2, x.size), net.layer(Map(second, x.channels // 2, x.size), x.channels // 2)
    )


def _padded_pool(net, x):
    padded = net.listed("Pad", x.name, pads=[0, 0, 2, 2] * 2)
    return net.pool(Map(padded, x.channels, tuple(n + 4 for n in x.size)), 2)


def _shrunk(net, x):
    """A pool that halves a map as a strided convolution does."""
    if net.rounds_up and len({n % 2 for n in x.size}) == 1:
        return net.pool(x, 3 - x.size[0] % 2, ceil=True)
    return net.pool(x, 3, pad=1)


def _reduction(net, x):
    if net.rng.random() < 0.3:
        return net.then(net.conv(x, x.channels, stride=2), "Add", _shrunk(net, x).name)
    return net.join(*net.rng.sample([net.layer(x, stride=2), net.layer(_shrunk(net, x), kernel=1)], 2))


def _strided(net, x):
    return net.layer(net.pool(x, net.rng.choice((2, 3)), ceil=net.rounds_up))


def upsampled(net, x):
    scales, mode = np.array([1, 1, 2, 2], np.float32), net.rng.choice(("nearest", "linear"))
    if net.rng.random() < 0.25:
        name = net.add("ConvTranspose", x.name, net.random(x.channels, x.channels, 2, 2, fan_in=8), strides=[2, 2])
    elif net.opset < 10:
        name = net.listed("Upsample", x.name, attrs={"mode": mode}, scales=scales.tolist())
    elif net.opset == 10:
        name = net.add("Resize", x.name, scales, mode=mode)
    else:
        old_way = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        name = net.add("Resize", x.name, np.zeros(0, np.float32), scales, mode=mode, **old_way)
    return Map(name, x.channels, tuple(2 * n for n in x.size))


def _branch(net, x):
    flag = net.input(f"flag{next(net.numbers)}", np.array(net.rng.random() < 0.7), [])
    with net.body() as then_branch:
        inner = net.rng.choice(_KEEPING)(net, x)
        then_branch.output.append(_floats(net.layer(inner, x.channels).name))
    with net.body() as else_branch:
        else_branch.output.append(_floats(net.add("Identity", x.name)))
    return x._replace(name=net.add("If", flag, then_branch=then_branch, else_branch=else_branch))


def _loop(net, x):
    start, number = net.layer(x, stride=2), next(net.numbers)
    trip = helper.make_tensor_value_info(f"trip{number}", TensorProto.INT64, [])
    goes = helper.make_tensor_value_info(f"goes{number}", TensorProto.BOOL, [])
    with net.body([trip, goes, _floats(f"state{number}")]) as body:
        body.output.append(helper.make_tensor_value_info(net.add("Identity", goes.name), TensorProto.BOOL, []))
        state = net.rng.choice(_KEEPING)(net, start._replace(name=f"state{number}"))
        mixed = net.then(net.conv(state, start.channels), "Add", net.layer(_shrunk(net, x), start.channels, 1).name)
        body.output.append(_floats(net.add("Tanh", mixed.name)))
    return net.layer(start._replace(name=net.add("Loop", np.array(2), np.array(True), start.name, body=body)))


_KEEPING = (_residual, _inception, _fire, _grouped, _gate, _channels_last, _halves)
_SHRINKING = (_reduction, _reduction, _strided, _strided, _padded_pool, _loop, lambda net, x: net.pool(x, 3, pad=1))


def _stem(net, size, is_free):
    dims = ["n" if net.rng.random() < 0.5 else net.batch, 3, *(("h", "w") if is_free else size)]
    order = [0, 2, 3, 1] if net.rng.random() < 0.3 else [0, 1, 2, 3]
    x = net.input("image", net.random(net.batch, 3, *size).transpose(order).copy(), [dims[axis] for axis in order])
    if order[1] == 2:
        x = net.add("Transpose", net.add("Sub", x, net.random(3)) if net.rng.random() < 0.5 else x, perm=[0, 3, 1, 2])
    if net.rng.random() < 0.5:
        x = net.add("Mul", net.add("Sub", x, net.random(1, 3, 1, 1)), net.random(3, 1, 1))
    return net.layer(Map(x, 3, size))


def _classifier(net):
    height, is_free = net.rng.randrange(20, 60), net.rng.random() < 0.25
    x = _stem(net, (height, height + net.rng.choice((0, 0, 2, 8))), is_free)
    for _ in range(net.rng.randrange(2, 6)):
        can_shrink = min(x.size) > 7 and net.rng.random() < 0.6
        x = net.rng.choice(_SHRINKING if can_shrink else (*_KEEPING, _branch, _branch, _shuffle))(net, x)
    head = net.rng.choice(("global", "global", "flat", "reshape", "window", "map"))
    if head == "map":
        return [net.conv(x, 2, 1).name], 4
    if head in ("global", "window"):
        window = {"kernel_shape": x.size, "strides": net.rng.choice(((1, 1), x.size))}
        pooled = ("GlobalAveragePool", {}) if head == "global" else ("AveragePool", window)
        x = Map(net.add(pooled[0], x.name, **pooled[1]), x.channels, (1, 1))
    width = x.channels * x.size[0] * x.size[1]
    flat = net.add("Reshape", x.name, [0, width]) if head == "reshape" else net.add("Flatten", x.name)
    logits = net.dense(flat, width, 10)
    return [logits, net.add("Softmax", logits)][: net.rng.choice((1, 2))], 2


def _u_net(net):
    depth = net.rng.choice((1, 2, 3))
    x, skips = _stem(net, tuple(2**depth * net.rng.randrange(3, 6) for _ in "hw"), net.rng.random() < 0.8), []
    for _ in range(depth):
        skips.append(x)
        x = net.layer(net.pool(x, 2)) if net.rng.random() < 0.7 else net.layer(x, stride=2)
    for skip in reversed(skips):
        x = upsampled(net, x)
        is_sum = net.rng.random() < 0.3
        x = net.layer(net.then(net.conv(x, skip.channels), "Add", skip.name) if is_sum else net.join(x, skip))
    return [net.conv(x, 2, 1).name], 4


def _encoder(net):
    steps, width = net.rng.randrange(4, 10), net.rng.choice((12, 16))
    x = net.input("tokens", net.random(net.batch, steps, width), [net.rng.choice(("n", net.batch)), steps, width])
    for _ in range(net.rng.choice((1, 2))):
        q, k, v = (
            net.add("Transpose", net.add("Reshape", net.linear(x, width, width), [0, steps, 2, -1]), perm=perm)
            for perm in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        scores = net.add("Softmax", net.add("Div", net.add("MatMul", q, k), np.array(3, np.float32)), axis=3)
        heads = net.add("Transpose", net.add("MatMul", scores, v), perm=[0, 2, 1, 3])
        rows = net.listed("Slice", net.add("Shape", x), starts=[0], ends=[2])
        x = net.add("Add", x, net.add("Reshape", heads, net.add("Concat", rows, [width], axis=0)))
        x = net.add("Sub", x, net.listed("ReduceMean", x, axes=[2]))
        half = net.add("Cast", x, to=TensorProto.FLOAT16)
        half = net.add("MatMul", half, net.random(width, width, fan_in=width).astype(np.float16))
        x = net.add("Add", x, net.add("Tanh", net.add("Cast", half, to=TensorProto.FLOAT)))
    first = net.listed("Squeeze", net.listed("Slice", x, starts=[0], ends=[1], axes=[1]), axes=[1])
    return [net.dense(first, width, 5)], 2


def network(seed):
    """A model and its inputs."""
    net = Network(seed)
    return net.finish(*net.rng.choice((*[_classifier] * 5, _u_net, _encoder))(net))
