"""Which quantized layers hurt the outputs most.

A large error in one layer can die out, and a small one can grow. So each layer's own error is added to A, alone, and
followed to the outputs.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate

import numpy as np
from onnx import TensorProto, helper

from nbmodel.graph import MAIN, Graph, Node
from nbmodel.runtime.bodies import Evaluator
from nbmodel.runtime.difference import Difference, Tolerance, measure
from nbmodel.runtime.messages import GIVEN, Feed, Refusal
from nbmodel.runtime.parts import needed_nodes, part
from nbmodel.runtime.process import gist
from nbmodel.runtime.stages import UntappableError

MAX_RANKED = 64
"""Each ranked layer costs one run of A. Of more, those with the largest errors of their own are taken."""
EXCLUDED_NOISE = 0.75
"""`nodes_to_exclude` names the fewest layers that make this share of the noise, and no more than a quarter of all."""
_QUANTIZED_WORDS = ("Quantize", "QLinear", "QGemm", "QAttention", "Integer", "NBits")
_BITS = {"float64": 64, "float32": 32, "float16": 16, "bfloat16": 16}


def precision(*graphs: Graph) -> str:
    """The coarsest floating type that the models store weights in or cast to."""
    types = {
        *(value.tensor.data_type for graph in graphs for value in graph.index.values.values() if value.tensor),
        *(node.attrs.get("to") for graph in graphs for node in graph.index.nodes.values() if node.is_a("Cast")),
    }
    coarse = {TensorProto.BFLOAT16: "bfloat16", TensorProto.FLOAT16: "float16", TensorProto.FLOAT: "float32"}
    return next((name for type, name in coarse.items() if type in types), "float64")


def loses_bits(difference: Difference, in_a: Collection[Node], in_b: Collection[Node]) -> bool:
    """Whether B's nodes compute a tensor in fewer bits than A's."""
    bits_a, bits_b = (_BITS.get(dtype, 0) for dtype in difference.dtypes)
    a, b = (any(word in node.op for node in nodes for word in _QUANTIZED_WORDS) for nodes in (in_a, in_b))
    return bits_a > 0 and (0 < bits_b < bits_a or (b and not a))


def worst_count(impacts: Sequence[float]) -> int:
    """How many of the layers to exclude, from their impacts in falling order."""
    noise = list(accumulate(impact**2 for impact in impacts))
    enough = next((at for at, so_far in enumerate(noise, 1) if so_far >= EXCLUDED_NOISE * noise[-1]), 0)
    return min(enough, math.ceil(len(impacts) / 4))


class Nudger:
    """Runs A with an error added to one of the tensors whose types are in `dtypes`."""

    def __init__(self, side: Evaluator, feed: Feed, dtypes: Mapping[str, str]):
        self._worker, graph = side.worker, side.graph
        self._feed = {**feed, **{f"{key}@gap": np.zeros((), dtype) for key, dtype in dtypes.items()}}
        types = side.types(self._feed)
        outputs = graph.index.results[MAIN]
        nodes = needed_nodes(graph, [*outputs, *dtypes], types)
        nudges = {key: helper.make_node("Add", [key, f"{key}@gap"], [key + GIVEN]) for key in dtypes}
        self._program = part(graph, nodes, types, outputs, side.settings, nudges)
        self._plain = self._outputs([{}])[0]

    def _outputs(self, gaps: Sequence[Mapping[str, np.ndarray]]) -> list[Feed]:
        results = self._worker.run([(self._program, self._feed | dict(gap)) for gap in gaps])
        for result in results:
            if isinstance(result, Refusal):
                raise UntappableError(gist(result.message))
        return [result for result in results if not isinstance(result, Refusal)]

    def impacts(self, gaps: Mapping[str, np.ndarray]) -> dict[str, float]:
        """For each tensor, the largest relative error of an output when its gap alone is added."""
        runs = self._outputs([{f"{key}@gap": gap} for key, gap in gaps.items()])
        return {
            key: max(measure(plain, outputs[name], Tolerance()).relative for name, plain in self._plain.items())
            for key, outputs in zip(gaps, runs, strict=True)
        }
