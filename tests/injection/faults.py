"""Each kind of fault: a function that breaks a `Subject`, and returns the names that count as its root cause."""

import numpy as np
import onnx
from onnx import TensorProto, helper

from tests.injection.networks import INPUTS_SINCE, graphs
from tests.injection.subject import attrs, labels, require, set_attrs

FAULTS = {}
BEYOND_REPAIR = set()
"""The kinds in which the file cannot say what was meant."""
POOLS = ("MaxPool", "AveragePool")


def fault(function):
    FAULTS[function.__name__.replace("_", "-")] = function
    return function


def beyond_repair(function):
    BEYOND_REPAIR.add(function.__name__.replace("_", "-"))
    return fault(function)


@fault
def pools_round_down(s):
    pools = [pool for pool in s.nodes(*POOLS) if attrs(pool).get("ceil_mode")]
    for pool in pools:
        set_attrs(pool, ceil_mode=None)
    require(pools)
    return labels(*pools)


@fault
def one_pool_rounds_down(s):
    set_attrs(pool := s.pick(p for p in s.nodes(*POOLS) if attrs(p).get("ceil_mode")), ceil_mode=None)
    return labels(pool)


@fault
def pool_pads_short(s):
    pools = s.some(pool for pool in s.nodes(*POOLS) if any(attrs(pool).get("pads", ())))
    for pool in pools:
        set_attrs(pool, pads=attrs(pool)["pads"][:2])
    return labels(*pools)


@fault
def pool_pad_exceeds_kernel(s):
    pad = s.pick(pad for pad in s.nodes("Pad") if [r.op_type in POOLS for r in s.readers(pad.output[0])] == [True])
    pads = attrs(pad).get("pads") or s.array(pad.input[1]).tolist()
    (pool,) = s.bypass(pad)
    set_attrs(pool, pads=pads[2:4] + pads[6:], count_include_pad=1 if pool.op_type == "AveragePool" else None)
    return labels(pool)


@fault
def auto_pad_with_pads(s):
    convs = s.some(n for n in s.nodes("Conv") if any(attrs(n).get("pads", ())) and attrs(n).get("strides") == [1, 1])
    for conv in convs:
        set_attrs(conv, auto_pad=s.pick(("VALID", "SAME_UPPER", "SAME_LOWER")))
    return labels(*convs)


@beyond_repair
def skip_off_by_one(s):
    require(s.nodes("Resize", "Upsample", "ConvTranspose"))
    free = [dim.dim_param in ("h", "w") for dim in s.graph.input[0].type.tensor_type.shape.dim]
    require(any(free))
    more = iter(s.pick([(1, 0), (0, 1), (2, 0), (1, 1), (1, 2), (3, 3), (0, 4)]))
    s.feed["image"] = np.pad(s.feed["image"], [(0, next(more) if is_free else 0) for is_free in free])
    return labels(*(node for node in s.nodes("Conv", *POOLS) if attrs(node)["strides"] == [2, 2]))


@fault
def stale_value_info(s):
    """The shapes were stored before the input was edited."""
    old = onnx.ModelProto()
    old.CopyFrom(s.model)
    dims = old.graph.input[0].type.tensor_type.shape.dim
    for axis in s.pick([(0,), (2, 3)] if len(dims) == 4 and dims[1].dim_value == 3 else [(0,)]):
        dims[axis].dim_value = s.feed[old.graph.input[0].name].shape[axis] + 16
    del old.graph.value_info[:]
    for dim in (dim for value in old.graph.output for dim in value.type.tensor_type.shape.dim):
        dim.Clear()
    old = onnx.shape_inference.infer_shapes(old)
    del s.graph.value_info[:]
    s.graph.value_info.extend(old.graph.value_info)
    if s.pick((True, False)):
        del s.graph.output[:]
        s.graph.output.extend(old.graph.output)
    return {value.name for value in (*s.graph.input, *s.graph.value_info)}


@fault
def wrong_output_shape(s):
    output = s.graph.output[s.pick(range(len(s.graph.output)))]
    dims = output.type.tensor_type.shape.dim
    (dims.add() if s.pick((True, False)) or not dims[-1].dim_value else dims[-1]).dim_value = 1000
    return {output.name} | labels(s.maker(output.name))


@fault
def wrong_output_dtype(s):
    output = s.graph.output[s.pick(range(len(s.graph.output)))]
    output.type.tensor_type.elem_type = s.pick((TensorProto.INT64, TensorProto.FLOAT16, TensorProto.DOUBLE))
    return {output.name} | labels(s.maker(output.name))


@fault
def hardcoded_batch_reshape(s):
    require(s.graph.input[0].type.tensor_type.shape.dim[0].dim_param)
    nodes = s.some(n for n in s.nodes("Reshape") if s.tensor(n.input[1]) and s.array(n.input[1])[0] == 0)
    for node in nodes:
        s.store(node.input[1], np.array([1, *s.array(node.input[1])[1:]]))
    return labels(*nodes) | {node.input[1] for node in nodes}


@fault
def negative_dim(s):
    values = [*s.graph.input, *s.graph.output]
    require(free := [(v.name, dim) for v in values for dim in v.type.tensor_type.shape.dim if dim.dim_param])
    for _, dim in free:
        dim.dim_value = -1
    return {name for name, _ in free}


@fault
def unsorted_nodes(s):
    node = s.pick(node for node in s.nodes() if node.input and s.readers(node.output[0]))
    (home := s.home(node)).node.append(node)
    home.node.remove(node)
    return labels(node) | {node.output[0]}


@fault
def duplicate_node_names(s):
    node = s.pick(node for node in s.nodes() if node.name)
    node.name = s.pick(other for other in s.home(node).node if other.name != node.name).name
    return {node.name}


@fault
def duplicate_value_names(s):
    in_place = [n for n in s.nodes("Relu", "Tanh") if s.readers(n.input[0]) == [n] and not s.is_returned(n.output[0])]
    nodes = s.some(node for node in in_place if s.maker(node.input[0]))
    for node in nodes:
        s.rename(node, node.input[0])
    return labels(*nodes) | {node.output[0] for node in nodes}


@fault
def subgraph_name_shadowing(s):
    owner = s.pick(node for node in s.graph.node if node.op_type in ("If", "Loop"))
    inner = [node for a in owner.attribute if a.HasField("g") for body in graphs(a.g) for node in body.node]
    earlier = [node.output[0] for node in s.graph.node[: list(s.graph.node).index(owner)]]
    node = s.pick(inner)
    s.rename(node, s.pick(name for name in earlier if not any(name in other.input for other in inner)))
    return labels(node) | {node.output[0]}


@fault
def subgraph_returns_outer(s):
    owner = s.pick(s.nodes("If"))
    body = attrs(owner)["else_branch"]
    require([node.op_type for node in body.node] == ["Identity"])
    body.output[0].name = body.node.pop().input[0]
    return labels(owner) | {body.output[0].name}


@beyond_repair
def dangling_input(s):
    node = s.pick(n for n in s.nodes() if len(n.output) == 1 and s.readers(n.output[0]) and n.op_type != "If")
    require(node.op_type != "Loop")
    s.remove(node)
    return {node.output[0]} | labels(*s.readers(node.output[0]))


@beyond_repair
def cycle(s):
    node = last = s.pick(s.nodes("Add", "Conv", "Mul"))
    for _ in range(s.pick((1, 2, 4))):
        last = next((other for other in s.home(node).node if last.output[0] in other.input), last)
    node.input[0] = last.output[0]
    return labels(node) | {last.output[0]}


@beyond_repair
def missing_output(s):
    outputs = [value.name for value in s.graph.output]
    heads = list({id(node): node for node in map(s.maker, outputs)}.values())
    require(all(reader in heads for name in outputs for reader in s.readers(name)))
    for node in heads:
        s.remove(node)
    return set(outputs)


@fault
def initializer_not_in_inputs_ir3(s):
    s.model.ir_version = 3
    return set()


@fault
def ir_version_too_new(s):
    s.model.ir_version = onnx.IR_VERSION + s.pick((1, 2, 30))
    return set()


@fault
def opset_too_new(s):
    require(s.opset >= 18)
    s.model.opset_import[0].version = onnx.defs.onnx_opset_version() + s.pick((0, 1, 70))
    return set()


@fault
def opset_too_old(s):
    require(s.opset < 9 and not s.nodes("Upsample", "If", "Loop", "Cast"))
    version = s.model.opset_import[0].version = s.pick((4, 5, 6, 6))
    for node in s.nodes():
        if node.op_type in ("Gemm", "Add", "Sub", "Mul", "Div"):
            set_attrs(node, broadcast=1)
        elif node.op_type == "PRelu":
            s.store(node.input[1], s.array(node.input[1]).ravel())
        elif node.op_type == "BatchNormalization":
            set_attrs(node, is_test=1, consumed_inputs=[0, 0, 0, 1, 1] if version < 6 else None)
        elif node.op_type == "Reshape" and version < 5:
            set_attrs(node, shape=s.array(node.input.pop()).tolist())
    return set()


@fault
def missing_opset_import(s):
    require(nodes := s.nodes("Conv"))
    node = s.pick(nodes)
    node.op_type, node.domain = "FusedConv", "com.microsoft"
    return labels(node)


@fault
def attribute_vs_input(s):
    nodes = [node for node in s.nodes(*INPUTS_SINCE) if node.input[1:] and node.op_type != "Upsample"]
    nodes = s.some(node for node in nodes if all(map(s.tensor, node.input[1:])) and len(node.input) < 5)
    for node in nodes:
        formals = onnx.defs.get_schema(node.op_type, s.opset).inputs
        set_attrs(node, **{formals[at].name: s.array(name).tolist() for at, name in enumerate(node.input) if at})
        del node.input[1:]
    return labels(*nodes)


@fault
def upsample_deprecated(s):
    nodes = [node for node in s.nodes("Resize") if len(node.input) < 4]
    require(nodes and (s.opset == 10 or attrs(nodes[0]).get("coordinate_transformation_mode") == b"asymmetric"))
    for node in nodes:
        node.op_type, node.input[:] = "Upsample", [node.input[0], node.input[-1]]
        set_attrs(node, coordinate_transformation_mode=None, nearest_mode=None)
        if s.pick((True, False)):
            set_attrs(node, scales=s.array(node.input.pop()).tolist())
    return labels(*nodes)


def _retyped(s, ops, was, becomes):
    def stored(node):
        return [name for name in node.input if s.tensor(name) and s.tensor(name).data_type == was]

    nodes = [node for node in s.nodes(*ops) if stored(node)]
    nodes = s.some(nodes) if becomes != np.float16 else [s.pick(nodes)]
    names = {name for node in nodes for name in stored(node)[: s.pick((1, 2))]}
    for name in names:
        s.store(name, s.array(name).astype(becomes))
    return names | labels(*nodes)


@fault
def mixed_float16(s):
    return _retyped(s, ("Conv", "MatMul", "Gemm", "Add", "Mul"), TensorProto.FLOAT, np.float16)


@fault
def double_constant(s):
    return _retyped(s, ("Add", "Sub", "Mul", "Div", "PRelu", "Clip"), TensorProto.FLOAT, np.float64)


@fault
def int32_shape_input(s):
    return _retyped(s, ("Reshape", "Unsqueeze", "Concat", "Pad", "Split"), TensorProto.INT64, np.int32)


@fault
def lost_cast(s):
    cast = s.pick(n for n in s.nodes("Cast") if s.maker(n.input[0]) and any(map(s.tensor, _around(s, n))))
    return (
        labels(*s.bypass(cast), s.maker(cast.input[0])) | {cast.input[0], *_around(s, cast)} | labels(*s.nodes("Cast"))
    )


def _around(s, cast):
    return [name for node in (s.maker(cast.input[0]), *s.readers(cast.output[0])) for name in node.input]


@beyond_repair
def if_branch_mismatch(s):
    owner = s.pick(s.nodes("If"))
    body = attrs(owner)[s.pick(("then_branch", "else_branch"))]
    op, to = s.pick((("Cast", TensorProto.INT64), ("Flatten", None)))
    body.node.append(helper.make_node(op, [body.output[0].name], ["odd"], "odd", to=to))
    body.output[0].CopyFrom(helper.make_tensor_value_info("odd", to or TensorProto.FLOAT, None))
    return labels(owner) | {"odd"}


@fault
def lost_transpose(s):
    node = s.pick(node for node in s.nodes("Transpose") if attrs(node).get("perm") == [0, 3, 1, 2])
    return labels(*s.bypass(node)) | {node.input[0], s.graph.input[0].name}


@beyond_repair
def channel_mismatch(s):
    conv = s.pick(n for n in s.nodes("Conv") if attrs(n).get("group", 1) == 1 and not s.is_returned(n.output[0]))
    filters = len(s.array(conv.input[1]))
    kept = s.pick({filters - 1, filters // 2, filters * 3 // 4} - {0, 1})
    for name in conv.input[1:]:
        s.store(name, s.array(name)[:kept])
    return labels(conv) | {conv.input[1]}


@fault
def conv_group_wrong(s):
    convs = s.some(conv for conv in s.nodes("Conv") if attrs(conv).get("group", 1) > 1)
    for conv in convs:
        set_attrs(conv, group=s.pick((None, 1, attrs(conv)["group"] // 2)))
    return labels(*convs)


@fault
def prelu_slope_rank(s):
    require(nodes := s.nodes("PRelu"))
    for node in nodes:
        s.store(node.input[1], s.array(node.input[1]).ravel())
    return labels(*nodes) | {node.input[1] for node in nodes}


@fault
def gemm_missing_flatten(s):
    flat = s.pick(n for n in s.nodes("Flatten", "Reshape") if {r.op_type for r in s.readers(n.output[0])} == {"Gemm"})
    return labels(*s.bypass(flat)) | {flat.input[0]}


@beyond_repair
def nan_source(s):
    node = s.pick(node for node in s.nodes("Relu", "Tanh") if s.home(node) is s.graph)
    node.op_type = s.pick(("Log", "Sqrt"))
    return labels(node) | {node.output[0]}
