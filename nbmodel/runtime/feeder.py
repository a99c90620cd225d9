"""Turn a sample into each side's inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from nbmodel.graph import Graph, NbmodelError
from nbmodel.graph.flow import forks
from nbmodel.graph.prose import quoted, shape_text
from nbmodel.graph.snapshot import unknown
from nbmodel.runtime.arrays import fitted, require_fit
from nbmodel.runtime.generated import generate
from nbmodel.runtime.photo_inputs import PhotoInputs, photo_groups
from nbmodel.runtime.photos import open_photo, sample_photos
from nbmodel.runtime.ports import Port, ports, state_links
from nbmodel.runtime.preprocess import Choice
from nbmodel.runtime.report import Skipped
from nbmodel.runtime.samples import Sample
from nbmodel.runtime.sizing import Group, grouped, input_shapes, lead

GENERATED_SAMPLES = 3
Feeds = tuple[dict[str, Any], ...]


class IncomparableError(NbmodelError):
    """No input suits both models."""


@dataclass(frozen=True, eq=False)
class Prepared:
    sample: Sample
    feeds: Feeds
    picture: Image.Image | None
    """What the last side sees of the photo."""
    stateless: frozenset[str]
    """The state inputs, of either side, that the sample left out and that hold zeros."""

    def with_state(self, state: Sequence[Mapping[str, Any]]) -> Prepared:
        carried = [{name: value for name, value in own.items() if name in self.stateless} for own in state]
        return replace(self, feeds=tuple(feed | own for feed, own in zip(self.feeds, carried, strict=True)))


def _require_common_input(groups: Sequence[Group]) -> None:
    a, b = ([group[side].name for group in groups if side in group] for side in (0, 1))
    if a and b and len(groups) == len(a) + len(b):
        raise IncomparableError(f"The models have no input in common: A takes {quoted(a)}, and B takes {quoted(b)}.")


def _shared(value: Any, first: Port, port: Port) -> Any:
    """Values that were made up for `first`, as its partner `port` takes them."""
    with suppress(NbmodelError):
        fed = fitted(value, port)
        if port.is_sequence or port.takes(fed.shape):
            return fed
    a, b = (f"{own.dtype} {shape_text(own.dims)}" for own in (first, port))
    raise IncomparableError(f"Input `{first.name}` is {a} in A and {b} in B, so no values suit both.")


class Feeder:
    """Feeds one model or two from the user's samples or, without any, from the bundled photos and seeded values."""

    def __init__(
        self,
        graphs: Sequence[Graph],
        given: Sequence[Sample],
        preprocess: Sequence[Choice] = (None, None),
        state: Mapping[str, str] | None = None,
        sizes: Mapping[str, tuple[int, ...]] | None = None,
    ) -> None:
        self.graphs, self.given, self._choices = graphs, given, preprocess
        self.state = state_links(graphs[0], state)
        self.groups = grouped([*map(ports, graphs[:-1]), ports(graphs[-1].with_sizes(sizes) if sizes else graphs[-1])])
        _require_common_input(self.groups)
        self.made_up: set[str] = set()
        """The inputs that the user's samples left out."""
        asked = any(sample.photo is not None for sample in given)
        plain = [group for group in self.groups if lead(group).name not in self.state]
        takers = photo_groups(graphs, plain, asked, any(map(callable, preprocess))) if asked or not given else []
        self.photos = PhotoInputs(graphs, takers, preprocess, bool(self.state))
        self.samples = given or self._default_samples()

    def _default_samples(self) -> list[Sample]:
        if self.photos.groups:
            return [Sample(name, path, seed=at) for at, (name, path) in enumerate(sample_photos().items())]
        return [Sample(f"seeded {at + 1}", seed=at) for at in range(GENERATED_SAMPLES if self.groups else 1)]

    def at_sizes(self, sizes: Mapping[str, tuple[int, ...]]) -> Feeder:
        """The same samples, with the last side's inputs at `sizes`."""
        return Feeder(self.graphs, self.given, self._choices, self.state, sizes)

    def probes(self, first: Sample) -> list[Sample]:
        """A sample again at other sizes and batches, where those are free, and at other levels if a model branches."""
        if first.arrays is not None or self.state or any(map(callable, self.photos.preprocess)):
            return []
        sized = (
            replace(first, name="a second size", size=1),
            replace(first, name="an odd size", size=2),
            replace(first, name="a batch of 2", batch=2),
        )
        levels = replace(first, name="higher values", level=1), replace(first, name="lower values", level=-1)
        return [
            *(probe for probe in sized if self._shapes(probe, {}) != self._shapes(first, {})),
            *(levels if not self.given and any(map(forks, self.graphs)) else ()),
        ]

    def next_state(self, outputs: Sequence[Mapping[str, Any]], partners: Mapping[str, str]) -> list[dict[str, Any]]:
        """Each side's state inputs for the next frame. `partners` gives B's name for each output of A."""
        state: list[dict[str, Any]] = [{} for _ in outputs]
        for group in self._state_groups():
            output = self.state[lead(group).name]
            for side, port in group.items():
                if (name := partners.get(output, "") if side else output) in outputs[side]:
                    state[side][port.name] = outputs[side][name]
        return state

    def _state_groups(self) -> list[Group]:
        return [group for group in self.groups if lead(group).name in self.state]

    def prepare(self, sample: Sample) -> Prepared | Skipped:
        feeds: Feeds = tuple({} for _ in self.graphs)
        picture = None
        if sample.arrays is not None:
            self._feed_arrays(sample.read_arrays(), feeds)
        elif sample.photo is not None:
            try:
                photo = open_photo(sample.photo, self.photos.least_side)
            except NbmodelError as error:
                return Skipped(sample.name, str(error))
            picture = self.photos.feed(photo, sample, feeds)
        left_out = (p.name for group in self._state_groups() for side, p in group.items() if p.name not in feeds[side])
        prepared = Prepared(sample, feeds, picture, frozenset(left_out))
        self._fill_in(sample, feeds)
        return prepared

    def _feed_arrays(self, arrays: Mapping[str, Any] | np.ndarray, feeds: Feeds) -> None:
        by_name = {port.name: group for group in self.groups for port in group.values()}
        if isinstance(arrays, np.ndarray):
            if len(self.groups) != 1:
                raise NbmodelError(f"One array was given for the inputs {quoted(by_name)}. Give a dict by input name.")
            arrays = {next(iter(by_name)): arrays}
        named = {name if name in by_name else str(name).removeprefix("in:"): value for name, value in arrays.items()}
        for name in filter(named.__contains__, by_name):
            for side, port in by_name[name].items():
                feeds[side][port.name] = fitted(named[name], port)
            if not lead(by_name[name]).is_sequence:
                require_fit(np.shape(named[name]), list(by_name[name].values()))
        # Beside a full set of inputs, another array is a label or a recorded output. Else it is a misspelt input.
        lacking = any(port.name not in feeds[side] for group in self.groups for side, port in group.items())
        for name in named:
            if name not in by_name and (lacking or any(graph.tensor(name) for graph in self.graphs)):
                raise unknown("input", name, by_name)

    def _fill_in(self, sample: Sample, feeds: Feeds) -> None:
        missing = [group for group in self.groups if any(p.name not in feeds[side] for side, p in group.items())]
        shapes = self._shapes(sample, feeds[0]) if missing else {}
        for group in missing:
            first = lead(group)
            if first.name in self.state:
                value = np.zeros(shapes[first.name], first.dtype)
            else:
                value = generate([(self.graphs[side], p.name) for side, p in group.items()], first, shapes, sample)
                self.made_up.update([first.name] if self.given else [])
            for side, port in group.items():
                if port.name not in feeds[side]:
                    feeds[side][port.name] = _shared(value, first, port)

    def _shapes(self, sample: Sample, fed: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
        known = {} if sample.photo is None else self.photos.shapes(sample)
        known |= {name: value.shape for name, value in fed.items() if isinstance(value, np.ndarray)}
        return input_shapes(self.groups, known, sample, self.state)
