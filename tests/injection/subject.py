"""A model to break, with the look-ups that faults need. It relies on onnx alone, never on nbmodel."""

import random
from functools import cached_property

import onnx
from onnx import helper, numpy_helper

from tests.injection.networks import graphs


class NoPlaceError(Exception):
    """The model has no place for this kind of fault."""


def require(condition):
    if not condition:
        raise NoPlaceError


def attrs(node):
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def set_attrs(node, **changes):
    kept = [attribute for attribute in node.attribute if attribute.name not in changes]
    made = [helper.make_attribute(name, value) for name, value in changes.items() if value is not None]
    del node.attribute[:]
    node.attribute.extend(kept + made)


def labels(*nodes):
    """What findings may call these nodes."""
    return {node.name or f"{node.op_type}@{node.output[0]}" for node in nodes}


class Subject:
    def __init__(self, model, feed):
        self.model, self.feed = onnx.ModelProto(), dict(feed)
        self.model.CopyFrom(model)
        self.graph, self.opset = self.model.graph, model.opset_import[0].version
        self.seed = 0

    def pick(self, options):
        """A seeded choice. A node keeps its chance whatever other faults have done to the list."""
        require(options := list(options))
        keys = [o.output[0] if isinstance(o, onnx.NodeProto) else str(o) for o in options]
        return min(zip(keys, options, strict=True), key=lambda pair: random.Random(f"{self.seed}{pair[0]}").random())[1]

    def some(self, nodes):
        """One of `nodes`; or all of them, as when an exporter has the habit."""
        chosen = self.pick(nodes := list(nodes))
        return nodes if self.pick(range(3)) == 0 else [chosen]

    def nodes(self, *ops):
        return [node for graph in graphs(self.graph) for node in graph.node if not ops or node.op_type in ops]

    def home(self, node):
        return next(graph for graph in graphs(self.graph) if any(other is node for other in graph.node))

    def maker(self, name):
        return next((node for node in self.nodes() if name in node.output), None)

    def readers(self, name):
        return [node for node in self.nodes() if name in node.input]

    def is_returned(self, name):
        return any(value.name == name for graph in graphs(self.graph) for value in graph.output)

    @cached_property
    def _stored(self):
        stored = {node.output[0]: node.attribute[0].t for node in self.nodes("Constant")}
        return stored | {tensor.name: tensor for graph in graphs(self.graph) for tensor in graph.initializer}

    def tensor(self, name):
        return self._stored.get(name)

    def array(self, name):
        require(name in self._stored)
        return numpy_helper.to_array(self._stored[name])

    def store(self, name, array):
        self._stored[name].CopyFrom(numpy_helper.from_array(array, self._stored[name].name))
        self.forget(name)

    def forget(self, name):
        for graph in graphs(self.graph):
            for info in [info for info in graph.value_info if info.name == name]:
                graph.value_info.remove(info)

    def rewire(self, old, new, readers=None):
        for node in self.nodes() if readers is None else readers:
            node.input[:] = [new if name == old else name for name in node.input]

    def remove(self, node):
        self.home(node).node.remove(node)
        self.forget(node.output[0])

    def bypass(self, node):
        require(not self.is_returned(node.output[0]))
        readers = self.readers(node.output[0])
        self.rewire(node.output[0], node.input[0])
        self.remove(node)
        return readers

    def rename(self, node, name):
        """Let `node` write `name`, and its readers read that."""
        require(not self.is_returned(node.output[0]))
        self.forget(node.output[0])
        self.rewire(node.output[0], name)
        node.output[0] = name
