"""IR and opset stamps that the runtime or the spec refuses."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from nbmodel.checks.registry import check
from nbmodel.checks.targets import onnxruntime_module, target_of
from nbmodel.graph import Graph, Node, Problem, Severity
from nbmodel.graph.prose import count, listing, mention
from nbmodel.graph.snapshot import find_schema

OLDEST_OPSET = 7
"""The oldest standard opset that onnxruntime supports in full."""


@check
def ir_version(graph: Graph) -> Iterator[Problem]:
    version, target = graph.header.ir_version, target_of(graph)
    if version > target.ir_version:
        message = (
            f"The model is stamped IR version **{version}**, and {target.name} reads up to **{target.ir_version}**."
        )
        yield Problem("ir-version-too-new", message)
    elif version <= 0 or (version < 3 and graph.opsets):
        message = f"The model is stamped IR version {version}, but what it holds needs at least 3."
        yield Problem("ir-version-too-old", message, severity=Severity.WARNING)
    elif version < 4:
        index = graph.index
        listed = {key for keys in index.arguments.values() for key in keys}
        if unlisted := [v for v in index.values.values() if v.kind == "initializer" and v.key not in listed]:
            message = (
                f"Under IR version {version} every initializer must also be an input, and `{unlisted[0].name}` is not "
                f"({count(len(unlisted), 'initializer')} in all)."
            )
            # onnxruntime overlooks it, except for an initializer that only bodies read.
            scopes = {v: {index.scope_of[node.id] for node in index.readers(v.key)} for v in unlisted}
            is_refused = any(reading and value.scope not in reading for value, reading in scopes.items())
            severity = Severity.ERROR if is_refused else Severity.WARNING
            yield Problem("ir-version-too-old", message, None, tuple(unlisted), severity)


@check
def opsets(graph: Graph) -> Iterator[Problem]:
    target = target_of(graph)
    for domain, version in graph.opsets.items():
        if version > (newest := target.opsets.get(domain, version)):
            of = f" of `{domain}`" if domain else ""
            message = f"The model is stamped opset **{version}**{of}, and {target.name} knows up to **{newest}**."
            yield Problem("opset-too-new", message, details={"domain": domain, "version": newest}, subject=domain)
    if 0 < graph.opset < OLDEST_OPSET and (stuck := [n for n in graph.index.nodes.values() if _lacks_kernel(graph, n)]):
        message = (
            f"The model is stamped opset **{graph.opset}**. Below **{OLDEST_OPSET}**, onnxruntime has no kernel for "
            f"{listing(dict.fromkeys(node.op for node in stuck))}."
        )
        yield Problem("opset-too-old", message, stuck[0], tuple(stuck))


def _lacks_kernel(graph: Graph, node: Node) -> bool:
    schema = None if node.domain else graph.schema(node)
    later = find_schema(node.op, OLDEST_OPSET)
    if schema is None or later is None or later.since_version == schema.since_version:
        return False
    return not any(first <= schema.since_version <= last for first, last in _kernels().get(node.op, ()))


@cache
def _kernels() -> dict[str, list[tuple[int, int]]]:
    kernels: dict[str, list[tuple[int, int]]] = {}
    for kernel in onnxruntime_module().capi.onnxruntime_pybind11_state.get_all_opkernel_def():
        if not kernel.domain and kernel.provider == "CPUExecutionProvider":
            kernels.setdefault(kernel.op_name, []).append(kernel.version_range)
    return kernels


@check
def missing_imports(graph: Graph) -> Iterator[Problem]:
    index = graph.index
    users: dict[str, Node] = {}
    for id, node in index.nodes.items():
        if (
            node.domain not in graph.opsets
            and node.domain not in users
            and not index.root(index.scope_of[id]).is_function
        ):
            users[node.domain] = node
    for domain, node in users.items():
        message = f"{mention(graph, node)} belongs to `{domain or 'ai.onnx'}`, which the model does not import."
        # onnxruntime fills in the newest version of the domains that it knows.
        severity = Severity.WARNING if graph.opsets and domain in target_of(graph).opsets else Severity.ERROR
        yield Problem("missing-opset-import", message, node, (), severity, details={"domain": domain}, subject=domain)
