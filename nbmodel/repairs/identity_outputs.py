"""Let a body return a copy of an outer value, in place of the value itself."""

from __future__ import annotations

from collections.abc import Iterator

from nbmodel.graph import Draft, Graph, Problem
from nbmodel.graph.node import copied
from nbmodel.graph.prose import mention
from nbmodel.repairs.registry import Edit, repair


@repair("identity-outputs", answers={"returns-outer-value"})
def identity_outputs(graph: Graph, problem: Problem) -> Iterator[Edit]:
    def change(draft: Draft) -> None:
        for body in problem.at.bodies:
            for position, key in enumerate(graph.index.results[body.id]):
                if key in graph.index.captures[body.id]:
                    scope = draft.scope(body.id)
                    output = scope.outputs[position] = copied(body.outputs[position])
                    name, output.name = output.name, draft.fresh(f"{output.name}_copy")
                    scope.nodes.append(draft.new_node("Identity", [name], [output.name], near=name))

    yield Edit(f"Return it through an Identity inside {mention(graph, problem.at)}", [change], habit="identity")
