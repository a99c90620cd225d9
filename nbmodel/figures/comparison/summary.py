"""A report in words and tables."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import htpy as h
from markupsafe import Markup

from nbmodel.figures.assets import WEB
from nbmodel.figures.comparison import wording
from nbmodel.figures.comparison.samples import samples_table
from nbmodel.figures.comparison.wording import SIDES, percent
from nbmodel.figures.markup import MAX_LISTED, facts, hint, listed, prose, table
from nbmodel.graph.prose import count, quoted, shape_text
from nbmodel.runtime.report import Layer, Report, Verdict

STYLE = "\n".join((WEB / name).read_text(encoding="utf-8") for name in ("panel.css", "comparison.css"))
RANKED = 10
"""The nodes that the ranking shows."""
Namer = Callable[[Layer], h.Node]
_COLUMNS: dict[str, Namer] = {
    "Impact": lambda layer: h.b[percent(layer.impact)],
    "Error added": lambda layer: h.b[percent(layer.added)] if layer.diverges else percent(layer.added),
    "Error so far": lambda layer: percent(layer.relative),
    "Largest": lambda layer: wording.number(layer.max_abs),
    "Cosine": lambda layer: wording.near_one(layer.cosine),
    "SNR": lambda layer: wording.decibels(layer.snr),
}
_ADDED = "The error that a node adds is what is left when it runs on A's tensors, for one or two of the inputs."
_IMPACT = " Its impact is how far that error alone moves the outputs."
_TONES = {Verdict.DIFFERENT: "error", Verdict.NOT_COMPARABLE: "warning"}


def heading(report: Report) -> str:
    a, b = report.names
    return f"{a}, before and after" if a == b else f"{a} (A) against {b} (B)"


def verdict(report: Report) -> h.Element:
    """The verdict with its reason. That of a partial report says so, and gets no colour."""
    tone = _TONES.get(report.verdict, "fine") if report.complete else "plain"
    title = report.verdict.capitalize() + ("" if report.complete else " so far")
    return h.div(class_=f"nbm-verdict nbm-card nbm-{tone}")[
        h.p[h.b[title], " ", prose(report.reason)],
        [hint(note) for note in report.notes],
    ]


def output_facts(report: Report, name: str) -> h.Node:
    """One output's headline figures, over all samples."""
    output = report.outputs.get(name)
    if output is None:
        return None
    agree = output.shapes[0] == output.shapes[1]
    figures = {"shapes agree" if agree else "shapes differ": wording.shapes(output)}
    figures |= wording.worded({**output.metrics, "relative": output.relative, "max_abs": output.max_abs})
    odd = wording.oddities(output)
    return facts(figures | ({"not numbers": odd} if odd else {}))


def worst_output(report: Report) -> str:
    """The name of the output to show first, which is no recurrent state if that can be helped. There must be one."""
    names = [name for name in report.views if name not in report.recurrent.values()] or report.views
    return max(names, key=lambda name: report.outputs[name].relative if name in report.outputs else 0)


def overview(report: Report) -> h.Element:
    """The verdict and the two worst inputs, with their style, for a notebook that is read without a kernel."""
    brief = replace(report, examples=report.examples[:2])
    output = bool(report.views) and samples_table(brief, worst_output(report))
    layers = bool(report.layers) and first_divergence(report)
    return h.div(".nbm-panel")[h.style[Markup(STYLE)], verdict(report), layers, output]


def _plain(layer: Layer) -> h.Node:
    return layer.node


def first_divergence(report: Report, name: Namer = _plain) -> h.Element:
    first = next((layer for layer in report.layers if layer.name == report.first_divergence), None)
    if not report.complete:
        return hint("Where the difference starts is worked out once every input is done.")
    if first is None:
        if any(layer.differs and layer.added is None for layer in report.layers):
            return hint("Some tensors differ, but it could not be shown which node adds the error.")
        if not report.layers:
            return hint("No tensors inside the two models could be paired.")
        return h.p[f"No node adds more than rounding, among {count(len(report.layers), 'paired tensor')}."]
    if first.shapes[0] != first.shapes[1]:
        how = "its shape goes from {} to {}".format(*map(shape_text, first.shapes))
    else:
        how = f"its output has {wording.oddities(first) or f'a relative error of {percent(first.relative)}'}"
    return h.p["The difference starts at ", h.b[first.op, " ", name(first)], f": its inputs agree, and {how}."]


def layers_table(layers: Sequence[Layer], name: Namer = _plain, most: int = MAX_LISTED) -> h.Node:
    columns = dict(_COLUMNS)
    if not any(layer.impact for layer in layers):
        del columns["Impact"]
    head = h.tr[h.th["Node"], h.th["Operator"], h.th["Shape"], [h.th(".nbm-number")[title] for title in columns]]
    rows = [
        h.tr[
            h.td[name(layer)],
            h.td[layer.op],
            h.td[wording.shapes(layer), " ", h.b[wording.oddities(layer)]],
            [h.td(".nbm-number")[cell(layer)] for cell in columns.values()],
        ]
        for layer in layers[:most]
    ]
    return [
        h.div(".nbm-scroll")[h.table(".nbm-table.nbm-lined")[h.thead[head], h.tbody[rows]]],
        len(layers) > most and hint(f"And {len(layers) - most:,} more, which a report saved as CSV lists."),
    ]


def ranking(report: Report, name: Namer = _plain) -> h.Node:
    """The nodes that add the most error, and for a quantized model the list to keep in float."""
    adding = sorted((layer for layer in report.layers if layer.diverges), key=lambda layer: -(layer.added or 0))
    worst = report.quantized or adding
    if not worst or not report.complete:
        return None
    argument = f"nodes_to_exclude={list(report.nodes_to_exclude)!r}"
    return [
        h.h4["Nodes that hurt most"],
        hint(_ADDED + _IMPACT * bool(report.quantized)),
        layers_table(worst[:RANKED], name),
        bool(report.nodes_to_exclude)
        and [hint("To keep the worst in float, give onnxruntime's quantizer:"), h.pre(".nbm-argument")[argument]],
    ]


def every_layer(report: Report, name: Namer = _plain, most: int = MAX_LISTED) -> h.Node:
    lonely = [
        hint(f"Only {side.lower()}: {quoted(names, 20)}.")
        for side, names in zip(SIDES, report.unpaired, strict=True)
        if names
    ]
    unpaired = count(sum(map(len, report.unpaired)), "tensor")
    paired = count(len(report.layers), "paired tensor")
    return [
        bool(report.layers) and h.details[h.summary[f"All {paired}"], layers_table(report.layers, name, most)],
        bool(lonely) and h.details[h.summary[f"{unpaired} without a partner"], lonely],
    ]


def what_was_fed(report: Report) -> h.Element:
    rows: list[tuple[h.Node, h.Node]] = [("Samples", f"{len(report.scores):,} of {report.total:,}")]
    if report.sizes:
        sets = ("; ".join(f"{name} {shape_text(dims)}" for name, dims in sizes.items()) for sizes in report.sizes)
        rows.append(("Sizes", listed(list(sets), lambda text: h.div[text], 6)))
    steps = [getattr(side, "__name__", None) or str(side) if side else "" for side in report.preprocess]
    named = [("Preprocessing", steps[0])] if steps[0] == steps[1] else zip(SIDES, steps, strict=True)
    rows += [(title, text) for title, text in named if text]
    if report.recurrent:
        rows.append(("State", ", ".join(f"{name} from {output}" for name, output in report.recurrent.items())))
    if report.skipped:
        rows.append(("Skipped", listed(report.skipped, lambda each: h.div[h.code[each.name], " ", each.reason])))
    return table(rows)
