"""What onnx's checker and onnxruntime say about a model, asked where their crashes do no harm."""

from __future__ import annotations

from dataclasses import replace

from nbmodel.graph import Graph
from nbmodel.graph.snapshot import stored_tensors
from nbmodel.graph.weights import LARGE, is_external, point_to
from nbmodel.runtime.messages import Refusal, Settings
from nbmodel.runtime.process import LOAD_SECONDS, WorkerDiedError, lease, plain_words
from nbmodel.runtime.programs import whole


def load_error(graph: Graph, settings: Settings | None = None) -> str | None:
    """Why onnxruntime does not load the model. Optimizations are off, so that it names nodes that are in the file."""
    with lease(warm=False) as worker:
        program = whole(graph, replace(settings or Settings(), optimization="none"))
        result = program if isinstance(program, Refusal) else worker.run([(program, None)])[0]
    return plain_words(result.message) if isinstance(result, Refusal) else None


def checker_error(graph: Graph) -> str | None:
    """Why `onnx.checker` with `full_check` refuses the model. Large weights are not read."""
    proto = graph.to_proto(inline_up_to=LARGE)
    for tensor in filter(is_external, stored_tensors(proto)):
        # The checker looks for no file behind a location that starts like this.
        point_to(tensor, "#", 0, 0)
    with lease(warm=False) as worker:
        try:
            message = worker.retrying(lambda: worker.ask("check", proto.SerializeToString(), seconds=LOAD_SECONDS))
        except WorkerDiedError:
            return "The checker crashes on this model."
        except TimeoutError:
            return f"The checker does not finish in {LOAD_SECONDS:g} seconds."
    return message and " ".join(message.split())
