"""The model's summary, and every node's figures as a sortable table."""

from __future__ import annotations

from typing import Any

import htpy as h

from nbmodel.figures.graph.minor import minor_nodes
from nbmodel.figures.markup import abbreviated, facts, hint
from nbmodel.graph.prose import count
from nbmodel.shapes.costs import Cost, Costs
from nbmodel.widgets.panel import Panel
from nbmodel.widgets.state import State

ROWS_A_PAGE = 15
_COSTS = ("Parameters", "Multiply-adds", "Activation bytes")


class TablePanel(Panel):
    follows = ("selected", "overlay")

    def __init__(self, state: State) -> None:
        self._by_operator, self._filter = False, ""
        self._column, self._descending = "", False
        super().__init__(state)

    def reset(self) -> None:
        self._view: tuple[Any, ...] = ()
        self._page = 0
        self._revealed: str | None = None

    def render(self) -> h.Node:
        return h.div(".nbm-body")[self.later("Counting…", None, self.state.model.summary, self._table)]

    def _table(self, costs: Costs) -> h.Node:
        self._arrange(costs)
        start = self._page * ROWS_A_PAGE
        shown = list(self._rows)[start : start + ROWS_A_PAGE]
        return [
            self._summary(costs),
            self._controls(start, len(shown)),
            h.table(".nbm-table.nbm-lined")[
                h.thead[h.tr[map(self._heading, self._columns)]], h.tbody[map(self._row, shown)]
            ],
            not shown and hint("Nothing matches the filter."),
        ]

    def _summary(self, costs: Costs) -> h.Node:
        totals = [
            abbreviated(whole) if whole is not None else f"at least {abbreviated(least)}" if least else "?"
            for whole, least in zip(_figures(costs.total), _figures(costs.at_least), strict=True)
        ]
        weights = abbreviated(costs.weight_bytes)
        return [
            facts({"Nodes": f"{len(costs):,}", **dict(zip(_COSTS, totals, strict=True)), "Weight bytes": weights}),
            None in _figures(costs.total) and hint("A ? depends on the input sizes, the data or an unknown operator."),
        ]

    def _controls(self, start: int, shown: int) -> h.Element:
        return self.form(self._set_filter)[
            h.input(name="text", value=self._filter, placeholder="Name, operator or shape", aria_label="Filter"),
            h.button(".nbm-button")["Filter"],
            self.button("List nodes" if self._by_operator else "Group by operator", self._regroup),
            h.span(".nbm-grow"),
            h.span(".nbm-hint")[f"{start + bool(shown):,}–{start + shown:,} of {count(len(self._rows), 'row')}"],
            self.button("Previous", self._turn, -1, disabled=start == 0),
            self.button("Next", self._turn, 1, disabled=start + shown >= len(self._rows)),
        ]

    def _heading(self, column: str) -> h.Element:
        arrow = (" ▾" if self._descending else " ▴") if column == self._column else ""
        return h.th(class_={"nbm-number": _is_numeric(column)})[self.link(column + arrow, self._sort, column)]

    def _row(self, key: str) -> h.Element:
        name, *cells = self._rows[key]
        return h.tr(aria_selected=str(key == self.state.selected).lower())[
            h.td[name if self._by_operator else self.node_link(key)],
            [h.td[cell] if isinstance(cell, str) else h.td(".nbm-number")[_number(cell)] for cell in cells],
        ]

    def _arrange(self, costs: Costs) -> None:
        """Sort and filter when the view has changed, and turn to the page of a newly selected node."""
        view = (self._by_operator, self._filter, self._column, self._descending, self.state.overlay)
        if view != self._view:
            self._view, self._page = view, 0
            self._columns, rows = _operator_rows(costs) if self._by_operator else self._node_rows(costs)
            wanted = self._filter.casefold()
            keys = [key for key, row in rows.items() if any(wanted in str(cell).casefold() for cell in row[:3])]
            if self._column in self._columns:
                place = self._columns.index(self._column)
                known = [key for key in keys if rows[key][place] is not None]
                known.sort(key=lambda key: rows[key][place], reverse=self._descending)
                keys = known + [key for key in keys if rows[key][place] is None]
            self._rows = {key: rows[key] for key in keys}
        if self.state.selected != self._revealed and self.state.selected in self._rows:
            self._page = list(self._rows).index(self.state.selected) // ROWS_A_PAGE
        self._revealed = self.state.selected

    def _node_rows(self, costs: Costs) -> tuple[list[str], dict[str, list[Any]]]:
        model = self.state.model
        index = model.snapshot.index
        stages = {} if model.scopes.cyclic else {node.id: node.stage for node in model.scopes.nodes}
        rows: dict[str, list[Any]] = {}
        minor = minor_nodes(model.snapshot)
        # The layers come first, and then the constants and shape arithmetic that the graph folds away.
        for id, node in sorted(index.nodes.items(), key=lambda entry: entry[0] in minor):
            output = next((str(model.shapes[key]) for key in index.outputs[id] if key), "")
            rows[id] = [index.label(node), node.op, output, *_figures(costs[id]), stages.get(id)]
        columns = ["Node", "Operator", "Output", *_COSTS, "Stage"]
        if self.state.overlay:
            title, numbers = self.state.overlay
            columns.append(title)
            for id, row in rows.items():
                row.append(numbers.get(id))
        return columns, rows

    def _sort(self, column: str) -> None:
        self._descending = not self._descending if column == self._column else _is_numeric(column)
        self._column = column

    def _set_filter(self, text: str) -> None:
        self._filter = text.strip()

    def _regroup(self) -> None:
        self._by_operator = not self._by_operator

    def _turn(self, pages: int) -> None:
        self._page = max(0, min(self._page + pages, (len(self._rows) - 1) // ROWS_A_PAGE))


def _operator_rows(costs: Costs) -> tuple[list[str], dict[str, list[Any]]]:
    rows = {op: [op, number, *_figures(cost)] for op, (number, cost) in costs.operators.items()}
    return ["Operator", "Nodes", *_COSTS], rows


def _figures(cost: Cost) -> tuple[int | None, ...]:
    return cost.parameters, cost.multiply_adds, cost.activation_bytes


def _is_numeric(column: str) -> bool:
    return column not in ("Node", "Operator", "Output")


def _number(value: float | None) -> str:
    return "?" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.3g}"
