"""The verdict of a comparison, and its reason in a sentence."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

from nbmodel.graph import Graph
from nbmodel.graph.flow import forks
from nbmodel.graph.prose import count, names, quoted, shape_text
from nbmodel.runtime.report import Failure, Layer, Output, Verdict


def judge(
    outputs: Mapping[str, Output], failures: Sequence[Failure | None], lost: Sequence[str], samples: int, both_ran: bool
) -> tuple[Verdict, str]:
    """`lost` holds the outputs of A that B lacks, and `both_ran` whether both finished on some sample."""
    a, b = failures
    differing = [output for output in outputs.values() if output.differs]
    on = f"on {count(samples, 'sample')}"
    if b and not both_ran:
        return Verdict.NOT_COMPARABLE, f"Neither finishes. {_stops('A', a)} {_stops('B', b)}" if a else _stops("B", b)
    if b and not a:
        return Verdict.DIFFERENT, f"A finishes on every sample, and B does not. {_stops('B', b)}"
    if a and b:
        return Verdict.DIFFERENT, f"They fail on different samples. {_stops('A', a)} {_stops('B', b)}"
    if a and not (both_ran and differing):
        return Verdict.RESTORED, f"{_stops('A', a)} B finishes."
    if differing:
        worst = max(differing, key=lambda output: output.relative)
        others = f" {count(len(differing) - 1, 'more output')} differ{'s' * (len(differing) == 2)}." * (
            len(differing) > 1
        )
        return Verdict.DIFFERENT, f"{_gap(worst)}.{others}"
    if not any(map(_has_numbers, outputs.values())):
        return (
            Verdict.NOT_COMPARABLE,
            "The outputs hold no numbers." if outputs else "No output of A has a partner in B.",
        )
    if lost:
        return Verdict.DIFFERENT, f"B has no output {quoted(lost)}. The others agree {on}."
    if blank := [name for name, output in outputs.items() if all(output.nans) and not _has_numbers(output)]:
        return Verdict.NOT_COMPARABLE, f"Both sides give only NaN in {quoted(blank)}. The other outputs agree {on}."
    if all(output.identical for output in outputs.values()):
        return Verdict.IDENTICAL, f"Every output is the same {on}."
    largest = max(output.max_abs for output in outputs.values())
    return Verdict.CLOSE, f"Every output is within the tolerance {on}; the largest gap is {largest:.3g}."


def _has_numbers(output: Output) -> bool:
    return bool(output.count or output.infinities[0])


def _stops(side: str, failure: Failure | None) -> str:
    assert failure is not None
    where = f"stops at `{failure.node}`" if failure.node else "cannot run"
    return f"{side} {where}: {failure.message.rstrip('.')}."


def _gap(output: Output) -> str:
    a, b = output.shapes
    if a != b:
        return f"`{output.name}` is {shape_text(a)} in A and {shape_text(b)} in B"
    if output.nans != (0, 0) and math.isinf(output.max_abs):
        return f"`{output.name}` holds NaN in different places: {output.nans[0]:,} in A and {output.nans[1]:,} in B"
    if math.isinf(output.max_abs):
        return f"`{output.name}` holds an infinity, or other parts, on one side only"
    overall = f", and by {100 * output.relative:.3g}% overall" if output.relative < 10 else ""
    return f"`{output.name}` differs by up to {output.max_abs:.3g}{overall}"


def what_was_computed(layers: Sequence[Layer], first: str | None) -> str:
    """For a side that does not finish: how far it agrees with the other."""
    if not layers:
        return "No tensor could be compared."
    shared = count(len(layers), "tensor")
    return (
        f"Of the {shared} that both compute, the first to differ is `{first}`."
        if first
        else f"They agree on the {shared} that both compute."
    )


def agreement_notes(graphs: Sequence[Graph], is_constant: bool) -> Iterator[str]:
    """What agreeing on these samples leaves open."""
    if is_constant:
        yield "The outputs are the same for every sample, so they say little. Try other inputs, or compare the layers."
    if branching := next(filter(forks, graphs), None):
        yield f"Of {names(branching, forks(branching))}, only the branches that these samples enter were compared."


def output_notes(outputs: Mapping[str, Output]) -> Iterator[str]:
    if spoilt := [name for name, output in outputs.items() if all(output.nans)]:
        yield f"Both sides give NaN in {quoted(spoilt)}. `nbmodel check --run` finds the node that makes it."
    for name, output in outputs.items():
        if output.dtypes[0] != output.dtypes[1]:
            yield f"`{name}` is {output.dtypes[0]} in A and {output.dtypes[1]} in B."
