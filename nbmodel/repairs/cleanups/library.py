"""The adapter to onnxscript's rewrite rules. They take seconds to import, so that waits until there is work.

A rule sees an excerpt of a few nodes, never the model. So the round trip through onnx-ir has nothing to lose, every
other node keeps its id, and only the weights of the excerpt are read.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from onnx import helper

from nbmodel.graph import Draft, NbmodelError, Node
from nbmodel.graph.prose import mention

if TYPE_CHECKING:
    import onnx_ir as ir
    from onnxscript.rewriter import RewriteRuleSet

_OPSET = 18


@cache
def _rules() -> dict[str, RewriteRuleSet]:
    from onnxscript.rewriter import RewriteRuleSet
    from onnxscript.rewriter.rules import common

    norms = [
        common.fuse_batchnorm_into_conv_rule,
        common.fuse_batchnorm_into_conv_transpose_rule,
        common.fuse_batchnorm_into_gemm_rule,
    ]
    return {
        "batch-norm": RewriteRuleSet(norms),
        "pad": RewriteRuleSet([common.fuse_pad_into_conv_rule]),
        "hard-swish": common.fuse_hardswish_rules(),
    }


def fuse(
    draft: Draft,
    rules: str,
    excerpt: Sequence[Node],
    heir: Node,
    constants: Mapping[str, np.ndarray],
    rank: int | None = None,
) -> None:
    """Turn `heir` into the one node that `rules` make of `excerpt`; it keeps its name, id and metadata.

    `constants` are the values that the rules may read, and `rank` is that of the excerpt's first input.
    """
    import onnx_ir as ir

    model = _model(excerpt, constants, rank)
    if not _rules()[rules].apply_to_model(model):
        raise NbmodelError(f"onnxscript's {rules} rule does not fit {mention(draft.graph, heir)}. Please report this.")
    fused = model.graph.outputs[0].producer()
    assert fused is not None
    inputs = [_stored(draft, heir, value) for value in fused.inputs]
    attributes = {name: ir.to_proto(attribute) for name, attribute in fused.attributes.items()}
    draft.update(heir, op=fused.op_type, inputs=inputs, outputs=excerpt[-1].outputs[:1])
    draft.set_attrs(heir, **dict.fromkeys(heir.attrs) | attributes)


def _model(excerpt: Sequence[Node], constants: Mapping[str, np.ndarray], rank: int | None) -> ir.Model:
    import onnx_ir as ir

    made = {name for node in excerpt for name in node.outputs}
    read = dict.fromkeys(name for node in excerpt for name in node.inputs if name and name not in made)
    inputs, outputs = ([helper.make_empty_tensor_value_info(n) for n in names] for names in (read, excerpt[-1].outputs))
    graph = helper.make_graph([node.proto for node in excerpt], "excerpt", inputs, outputs)
    model = ir.from_proto(helper.make_model(graph, opset_imports=[helper.make_opsetid("", _OPSET)]))
    if rank is not None:
        model.graph.inputs[0].shape = ir.Shape([None] * rank)
    for value in list(model.graph.inputs):
        if value.name and value.name in constants:
            model.graph.inputs.remove(value)
            value.const_value = ir.tensor(constants[value.name], name=value.name)
            model.graph.register_initializer(value)
    return model


def _stored(draft: Draft, reader: Node, value: ir.Value | None) -> str:
    if value is None or not value.name:
        return ""
    if value.const_value is None:
        return value.name
    return draft.constant(reader, value.const_value.numpy(), f"{value.name}_folded")
