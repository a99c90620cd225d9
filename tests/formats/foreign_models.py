"""Small MXNet, TF.js and NNVM models. Needs only numpy, so that the scripts in `recorded` can use it too."""

import base64
import json
import struct
import zlib

import numpy as np

NNVM = """Graph(%in/image, %conv/kernel,
      %gamma, %beta, %mean, %variance, %scale,
      %fc/kernel, %fc/bias) {
  %1 = transpose(%in/image, axes='(0, 3, 1, 2)')
  %3 = transpose(%conv/kernel, axes='(3, 2, 0, 1)')
  %4 = conv2d(%1, %3, use_bias='False', channels='4', kernel_size='(3, 3)')
  %7 = batch_norm(%4, %gamma, %beta, %mean, %variance)
  %8 = relu(%7.0)
  %10 = expand_dims(%scale, axis='1', num_newaxis='2')
  %11 = broadcast_mul(%8, %10)
  %12 = max_pool2d(%11, pool_size='(3, 3)', strides='(2, 2)', padding='[0, 0, 1, 1]')
  %13 = flatten(%12)
  %9 = transpose(%fc/kernel, axes='(1, 0)')
  %14 = dense(%13, %9, units='5', use_bias='False')
  %15 = broadcast_add(%14, %fc/bias)
  ret %15
}
"""


def seeded(key, shape):
    return np.random.RandomState(zlib.crc32(key.encode())).uniform(-2, 2, shape).astype(np.float32)


def symbol(*operators, block="attrs", heads=None):
    """An MXNet symbol from (name, op, inputs, attributes). An input that no operator makes is a variable."""
    nodes, places = [], {}

    def entry(value):
        name, _, position = value.partition(":")
        if name not in places:
            places[name] = len(nodes)
            nodes.append({"op": "null", "name": name, "inputs": []})
        return [places[name], int(position or 0), 0]

    for name, op, inputs, attrs in operators:
        node = {"op": op, "name": name, "inputs": list(map(entry, inputs.split()))}
        places[name] = len(nodes)
        nodes.append({**node, block: {key: str(value) for key, value in attrs.items()}})
    variables = [at for at, node in enumerate(nodes) if node["op"] == "null"]
    ends = list(map(entry, heads or [operators[-1][0]]))
    return {"nodes": nodes, "arg_nodes": variables, "heads": ends, "attrs": {"mxnet_version": ["int", 10901]}}


def params(arrays, version=2):
    """The bytes of a .params file of float32 arrays."""
    data = struct.pack("<3Q", 0x112, 0, len(arrays))
    for array in arrays.values():
        mark = [b"", struct.pack("<I", 0xF993FAC8), *(struct.pack("<Ii", m, 0) for m in (0xF993FAC9, 0xF993FACA))]
        data += mark[version] + struct.pack(f"<I{array.ndim}{'q' if version else 'I'}", array.ndim, *array.shape)
        data += struct.pack("<3i", 1, 0, 0) + array.astype("<f4").tobytes()
    data += struct.pack("<Q", len(arrays))
    return data + b"".join(struct.pack("<Q", len(name)) + name.encode() for name in arrays)


_TYPES = {"float32": "DT_FLOAT", "int32": "DT_INT32", "bool": "DT_BOOL"}


def _attribute(value):
    if isinstance(value, (list, tuple)):
        items = [_attribute(item).popitem() for item in value]
        return {"list": {items[0][0]: [item for _, item in items]} if items else {}}
    if isinstance(value, str):
        return {"type": value} if value.startswith("DT_") else {"s": base64.b64encode(value.encode()).decode()}
    return {"b": value} if isinstance(value, bool) else {"i": str(value)} if isinstance(value, int) else {"f": value}


def graph_model(inputs, constants, *operators, shards=1):
    """The document and the shards of a TF.js model, from input shapes, arrays and (name, op, inputs, attributes)."""
    nodes = []
    for name, shape in inputs.items():
        dims = {"shape": {"dim": [{"size": str(size)} for size in shape]}}
        nodes.append({"name": name, "op": "Placeholder", "attr": {"dtype": {"type": "DT_FLOAT"}, "shape": dims}})
    for name, array in constants.items():
        nodes.append({"name": name, "op": "Const", "attr": {"dtype": {"type": _TYPES[array.dtype.name]}}})
    for name, op, reads, attrs in operators:
        nodes.append({"name": name, "op": op, "input": reads.split(), "attr": {k: _attribute(attrs[k]) for k in attrs}})
    data = b"".join(array.tobytes() for array in constants.values())
    each = -(-len(data) // shards)
    files = {f"shard{at + 1}.bin": data[at * each : (at + 1) * each] for at in range(shards)}
    weights = [{"name": name, "shape": array.shape, "dtype": array.dtype.name} for name, array in constants.items()]
    manifest = [{"paths": list(files), "weights": weights}]
    return {
        "format": "graph-model",
        "modelTopology": {"node": nodes, "versions": {}},
        "weightsManifest": manifest,
    }, files


def write(folder, name, document, files=()):
    for file, data in dict(files).items():
        (folder / file).write_bytes(data)
    (folder / name).write_text(json.dumps(document, indent=1))
    return folder / name


def write_samples(folder):
    """One model of each format, each in its own folder. Returns their files and input sizes, by format."""
    weights = {"arg:w": seeded("w", (2, 3, 3, 3)), "arg:b": seeded("b", 2)}
    network = symbol(
        ("conv", "Convolution", "data w b", {"kernel": (3, 3), "num_filter": 2}),
        ("pool", "Pooling", "conv", {"kernel": (2, 2), "stride": (2, 2), "pooling_convention": "full"}),
        ("parts", "SliceChannel", "pool", {"num_outputs": 2}),
        ("flat", "Reshape", "parts:1", {"shape": (0, -3, -1)}),
    )
    document, shards = graph_model(
        {"data": (-1, 8, 8, 3)},
        {"kernel": seeded("k", (3, 3, 3, 12)), "bias": seeded("b", 12), "shape": np.int32([1, -1])},
        ("conv", "_FusedConv2D", "data kernel bias", {"padding": "SAME", "fused_ops": ["BiasAdd", "Relu"]}),
        ("flat", "Reshape", "conv shape", {}),
        shards=2,
    )
    for format in ("mxnet", "tfjs", "nnvm"):
        (folder / format).mkdir()
    (folder / "nnvm/model.txt").write_text(NNVM)
    return {
        "mxnet": (
            write(folder / "mxnet", "m-symbol.json", network, {"m-0000.params": params(weights)}),
            {"data": (1, 3, 8, 8)},
        ),
        "tfjs": (write(folder / "tfjs", "model.json", document, shards), {"data": (1, 8, 8, 3)}),
        "nnvm": (folder / "nnvm/model.txt", {"in/image": (1, 8, 8, 3)}),
    }
