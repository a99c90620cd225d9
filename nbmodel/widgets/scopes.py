"""The tree of scopes, with what each one captures."""

from __future__ import annotations

import htpy as h

from nbmodel.figures.markup import hint, listed
from nbmodel.formats.files import write_text
from nbmodel.graph.prose import count
from nbmodel.graph.scopes import ScopeInfo
from nbmodel.widgets.panel import Panel


class ScopesPanel(Panel):
    """A click on a scope marks its captures in the graph; the metadata is exported with another."""

    def reset(self) -> None:
        self._marked = ""

    def render(self) -> h.Node:
        scopes = self.state.model.scopes
        about = (
            "Click a scope to mark the outer values that it captures, and the nodes that read them."
            if len(scopes) > 1
            else "This model has no If, Loop, Scan or local function, so nothing is captured."
        )
        return h.div(".nbm-body")[
            h.h4["Export for a scheduler"],
            self.save_form("Save JSON", ".scopes.json", lambda path: write_text(path, scopes.to_json())),
            h.div(".nbm-row")[self.button("Write it into the model", self._annotate)],
            hint("It holds the captures, and each node's dependencies and stage."),
            h.h4["Scopes"],
            hint(about),
            listed(scopes.roots, self._scope),
        ]

    def _scope(self, scope: ScopeInfo) -> h.Node:
        index = self.state.model.snapshot.index
        owner = index.nodes.get(scope.owner)
        title = f"{scope.attribute} of {owner.op} {index.label(owner)}" if owner else scope.id
        return [
            h.div(class_=["nbm-choice", {"nbm-current": scope.id == self._marked}])[
                h.div(".nbm-row")[
                    h.b(".nbm-grow")[self.link(title, self._mark, scope)],
                    h.span(".nbm-hint")[count(len(index.scopes[scope.id].nodes), "node")],
                ],
                [self._captures(scope, source) for source in dict.fromkeys(c.source for c in scope.captures)],
            ],
            h.div(".nbm-nested")[listed(scope.children, self._scope)],
        ]

    def _captures(self, scope: ScopeInfo, source: str) -> h.Element:
        keys = [capture.key for capture in scope.captures if capture.source == source]
        return h.p[
            h.span(".nbm-hint")[f"captures from {source}:"], listed(keys, lambda key: [" ", self.value_link(key)])
        ]

    def _mark(self, scope: ScopeInfo) -> None:
        index = self.state.model.snapshot.index
        inside = {inner.id for inner in scope.walk()}
        makers = [capture.producer for capture in scope.captures if capture.producer]
        readers = [node.id for capture in scope.captures for node in index.readers(capture.key)]
        self._marked = scope.id
        self.state.select(scope.owner)
        self.state.highlight = (*makers, *(reader for reader in readers if index.scope_of[reader] in inside))

    def _annotate(self) -> None:
        self.state.push(self.state.model.apply("scope-metadata"))
