"""The list that goes with a diff in the graph."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import htpy as h

from nbmodel.diagnosis.diff import Diff, Difference
from nbmodel.figures.markup import listed, prose, tag
from nbmodel.graph import Graph
from nbmodel.graph.prose import count
from nbmodel.widgets.panel import Panel


def change_list(panel: Panel) -> h.Element:
    """What differs between the two models of the state's `diff`."""
    before, after = pair = panel.state.diff
    return h.div(".nbm-diff")[
        panel.later("Looking for differences…", pair, partial(before.diff, after), partial(_entries, panel))
    ]


def _entries(panel: Panel, diff: Diff) -> h.Node:
    def entry(graph: Graph, verb: str, id: str) -> h.Node:
        node = graph.index.nodes[id]
        name = panel.link(graph.index.label(node), panel.state.select, id)
        return [
            h.p[tag(verb, verb), f" {node.op} ", name],
            _differences(diff.changed[id]) if verb == "changed" else None,
        ]

    reshaped = diff.reshaped
    following = [id for id in diff.changed if id in reshaped]
    changed = partial(entry, diff.b, "changed")
    return [
        h.p[h.b[diff.headline]],
        _differences(diff.model),
        listed(diff.added, partial(entry, diff.b, "added")),
        listed(diff.removed, partial(entry, diff.a, "removed")),
        listed([id for id in diff.changed if id not in reshaped], changed),
        bool(reshaped)
        and h.details[h.summary[f"{count(len(reshaped), 'node')} with only a new shape"], listed(following, changed)],
    ]


def _differences(differences: Sequence[Difference]) -> h.Element:
    return h.div(".nbm-nested")[listed(differences, lambda difference: h.div[prose(str(difference))])]
