"""The fields and buttons of the details panel that change the model. Each is one call on `Model`."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import Any

import htpy as h
import numpy as np
from onnx import AttributeProto, TensorProto, helper

from nbmodel.figures.markup import choice, hint, table, typed_value
from nbmodel.graph import MAIN, Node
from nbmodel.graph.node import attribute_value
from nbmodel.graph.prose import shape_text
from nbmodel.model import Model
from nbmodel.widgets.panel import Panel

_INSERTS = {"Cast": ("to", "float32"), "Transpose": ("perm", "0,2,3,1"), "Pad": ("pads", "0,0,1,1,0,0,1,1")}
_LISTS = (AttributeProto.INTS, AttributeProto.FLOATS, AttributeProto.STRINGS)
_EDITABLE = (AttributeProto.INT, AttributeProto.FLOAT, AttributeProto.STRING, *_LISTS)
_LONGEST_FIELD = 500
"""Longer lists, such as the tables of a tree ensemble, are counted and not shown."""


class Editor:
    def __init__(self, panel: Panel) -> None:
        self.panel, self.state = panel, panel.state

    def attributes(self, node: Node) -> h.Node:
        """The node's attributes, then those that its operator also has, with their defaults."""
        schema = self.state.model.snapshot.schema(node)
        present = {attribute.name: attribute for attribute in node.proto.attribute}
        rows = [(name, self._attribute(node, attribute)) for name, attribute in present.items()]
        for name, defined in sorted(schema.attributes.items()) if schema else ():
            if name not in present and int(defined.type) in _EDITABLE:
                default = _written(attribute_value(defined.default_value)) if defined.default_value.type else "not set"
                rows.append((name, self._field(node, name, int(defined.type), "", default)))
        return bool(rows) and [h.h4["Attributes"], table(rows), hint("Change a value and press Enter.")]

    def _attribute(self, node: Node, attribute: AttributeProto) -> h.Node:
        value = node.attrs.get(attribute.name)
        if attribute.ref_attr_name:
            return f"the caller's {attribute.ref_attr_name}"
        if isinstance(value, TensorProto):
            return f"tensor, {shape_text(value.dims)}"
        if attribute.type not in _EDITABLE:
            return AttributeProto.AttributeType.Name(attribute.type).lower()
        if isinstance(value, tuple | str) and len(value) > _LONGEST_FIELD:
            return f"{len(value):,} {'values' if isinstance(value, tuple) else 'characters'}"
        if attribute.name in ("to", "dtype") and value in helper.get_all_tensor_dtypes():
            value = helper.tensor_dtype_to_np_dtype(value).name
        return self._field(node, attribute.name, attribute.type, _written(value), "")

    def _field(self, node: Node, name: str, kind: int, text: str, default: str) -> h.Element:
        def change(model: Model, text: str) -> Model:
            return model.set_attribute(self._label(node), name, _attribute_value(text, kind))

        form = self.panel.form(self._edit, change, row=False, live=True)
        return form[h.input(name="text", value=text, placeholder=default, aria_label=name, spellcheck="false")]

    def node_edits(self, node: Node) -> h.Node:
        button = self.panel.button
        return [
            h.h4["Edit"],
            h.div(".nbm-row")[
                button(
                    "Bypass",
                    self._edit,
                    lambda model: model.bypass(self._label(node)),
                    title="Its readers read its input",
                ),
                button("Delete", self._edit, lambda model: model.delete(self._label(node))),
            ],
            self._rename(node),
            bool(node.inputs) and [self._reconnect(node), self._insert(node)],
            self.state.model.snapshot.index.scope_of[node.id] == MAIN and self._cut(node.outputs[:1]),
        ]

    def value_edits(self, key: str) -> h.Node:
        index = self.state.model.snapshot.index
        if index.values[key].scope != MAIN or index.values[key].kind != "node":
            return None
        return [
            h.h4["Edit"],
            key not in index.results[MAIN]
            and self.panel.button("Mark as an output", self._edit, lambda model: model.mark_output(key)),
            self._cut((key,)),
        ]

    def _rename(self, node: Node) -> h.Element:
        def change(model: Model, name: str) -> Model:
            return model.rename(self._label(node), name)

        return self._form("Rename", " this node", change, {"Name": _text("name", node.name)})

    def _reconnect(self, node: Node) -> h.Element:
        def change(model: Model, position: str, value: str) -> Model:
            return model.reconnect(self._label(node), int(position), value.strip())

        fields = {"In place of": _input_choice(node), "Read": _text("value", example="a value's name")}
        return self._form("Reconnect", " an input", change, fields)

    def _insert(self, node: Node) -> h.Element:
        def change(model: Model, position: str, op: str, setting: str) -> Model:
            value = setting.strip() if op == "Cast" else _attribute_value(setting, AttributeProto.INTS)
            return model.insert(self._label(node), int(position), op, **{_INSERTS[op][0]: value})

        ops = [(op, f"{op} ({name}: {example})") for op, (name, example) in _INSERTS.items()]
        fields = {
            "On input": _input_choice(node),
            "Operator": choice("op", ops, label="Operator"),
            "Setting": _text("setting", example="as in the brackets above"),
        }
        return self._form("Insert", " a Cast, Transpose or Pad", change, fields)

    def _cut(self, outputs: tuple[str, ...]) -> h.Element:
        def change(model: Model, inputs: str, outputs: str) -> Model:
            return model.apply("extract", inputs=_names(inputs), outputs=_names(outputs))

        fields = {
            "From": _text("inputs", example="the model's inputs"),
            "To": _text("outputs", ", ".join(outputs), "the model's outputs"),
        }
        return self._form("Cut out", " the part between values", change, fields)

    def _form(self, verb: str, rest: str, change: Callable[..., Model], fields: Mapping[str, h.Node]) -> h.Element:
        form = self.panel.form(self._edit, change, row=False)
        return h.details(data_key=verb)[
            h.summary[verb, rest], form[table(fields.items()), h.p[h.button(".nbm-button")[verb]]]
        ]

    def _label(self, node: Node) -> str:
        return self.state.model.snapshot.index.label(node)

    def _edit(self, change: Callable[..., Model], **fields: str) -> None:
        self.state.push(change(self.state.model, **fields))


def _text(name: str, value: str = "", example: str = "") -> h.VoidElement:
    return h.input(name=name, value=value, placeholder=example, aria_label=name, spellcheck="false")


def _input_choice(node: Node) -> h.Element:
    return choice("position", enumerate(name or "(left out)" for name in node.inputs), label="Input")


def _names(text: str) -> list[str] | None:
    return [name.strip() for name in text.split(",") if name.strip()] or None


def _written(value: Any) -> str:
    if isinstance(value, tuple):
        return ", ".join(json.dumps(item) if isinstance(item, str) else _written(item) for item in value)
    return str(np.float32(value)) if isinstance(value, float) else str(value)


def _attribute_value(text: str, kind: int) -> Any:
    """An emptied field removes the attribute; a list needs no brackets."""
    text = text.strip()
    if not text or kind == AttributeProto.STRING:
        return text or None
    if kind in _LISTS:
        items = text.strip("[]()")
        listed = typed_value(f"[{items}]")
        return listed if isinstance(listed, list) else [typed_value(item) for item in items.replace(",", " ").split()]
    return typed_value(text)
