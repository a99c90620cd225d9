"""Write small MXNet and TF.js models. Needs only numpy, so that the scripts in `recorded` can use it too."""

import base64
import json
import struct
import zlib

import numpy as np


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
