"""Turn a sample into each side's inputs, in the size, layout and type that the side needs."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from nbmodel.graph import Graph, NbmodelError
from nbmodel.graph.matching import pair_names
from nbmodel.graph.prose import quoted, shape_text
from nbmodel.graph.snapshot import unknown
from nbmodel.runtime.generated import check_size, generate
from nbmodel.runtime.layouts import channel_moves
from nbmodel.runtime.photos import open_photo, sample_photos
from nbmodel.runtime.ports import Port, must_be_positive, ports, state_links
from nbmodel.runtime.preprocess import METADATA_KEY, PRESETS, Choice, PhotoFunction, Preprocess, resolve
from nbmodel.runtime.report import Skipped
from nbmodel.runtime.samples import Inputs, Sample, list_samples

GENERATED_SAMPLES = 4
PHOTO_SIZES = ((224, 224), (256, 320))
"""The first and the second size for a photo where a model leaves it free. Networks that halve five times take both."""
FREE_SIZES = (16, 32)
"""The same for any other free dimension but the batch."""


class IncomparableError(NbmodelError):
    """No input suits both models."""


@dataclass(frozen=True, eq=False)
class Prepared:
    sample: Sample
    feeds: tuple[dict[str, Any], ...]
    picture: Image.Image | None
    """What the last side sees of the photo."""
    stateless: frozenset[str]
    """The inputs, of either side, that the sample left out and that hold zeros for a state."""

    def with_state(self, state: Sequence[Mapping[str, Any]]) -> Prepared:
        carried = [{name: value for name, value in own.items() if name in self.stateless} for own in state]
        return replace(self, feeds=tuple(feed | own for feed, own in zip(self.feeds, carried, strict=True)))


class Feeder:
    """Feeds one model or two. An input of one and its partner in the other form a group, and get the same values."""

    def __init__(
        self,
        graphs: Sequence[Graph],
        inputs: Inputs = None,
        preprocess: Sequence[Choice] = (None, None),
        state: Mapping[str, str] | None = None,
    ) -> None:
        self.graphs = graphs
        self.is_generated = inputs is None
        self.made_up: set[str] = set()
        """The inputs that the user's samples left out."""
        sides = [ports(graph) for graph in graphs]
        self.groups = _groups(sides)
        self.state = state_links(graphs[0], state)
        samples = [] if inputs is None else list_samples(inputs)
        has_photos = any(sample.photo is not None for sample in samples)
        self._photo_groups = (
            self._find_photo_groups(has_photos, callable(preprocess[0])) if has_photos or not samples else []
        )
        self.preprocess = tuple(self._chosen(side, resolve(preprocess[side])) for side in range(len(graphs)))
        self.samples = samples or self._default_samples()

    def _find_photo_groups(self, asked: bool, has_function: bool) -> list[dict[int, Port]]:
        groups = [group for group in self.groups if _lead(group).name not in self.state]
        sure = [group for group in groups if all(port.is_photo for port in group.values())]
        if not asked:
            return [g for g in sure if not any(must_be_positive(self.graphs[side], p.name) for side, p in g.items())]
        possible = [group for group in groups if all(port.layout for port in group.values())]
        found = sure or possible[:1] or (groups[:1] if has_function else [])
        if not found:
            described = ", ".join(f"`{_lead(group).name}` is {shape_text(_lead(group).dims)}" for group in self.groups)
            raise NbmodelError(f"No input takes an image: {described}. Give an .npz keyed by input name, or nothing.")
        return found

    def _chosen(self, side: int, choice: Preprocess | PhotoFunction | None) -> Preprocess | PhotoFunction | None:
        group = next((group for group in self._photo_groups if side in group), None)
        if group is None or callable(choice):
            return choice if group else None
        port = group[side]
        if choice is None:
            # Unless a side names its own, both see the same numbers.
            graphs = (self.graphs[side], *self.graphs)
            named = next(filter(None, (PRESETS.get(graph.metadata.get(METADATA_KEY, "")) for graph in graphs)), None)
            guess = "imagenet" if port.channels == 3 and not self.state else "0..1"
            choice = PRESETS["bytes"] if port.dtype.kind != "f" else named or PRESETS[guess]
            if port.dtype.kind != "f" and any(other.dtype.kind == "f" for other in group.values()):
                choice = replace(choice, crop=(named or PRESETS[guess]).crop)
        if choice.layout and (choice.layout not in ("NCHW", "NHWC", "CHW", "HWC")):
            raise NbmodelError(f"`{choice.layout}` is no layout. Choose NCHW, NHWC, CHW or HWC.")
        fixed = _photo_dims(group, side)
        height, width = (fixed.get(axis, free) for axis, free in zip("HW", choice.size or PHOTO_SIZES[0], strict=True))
        return replace(choice, size=(height, width), layout=choice.layout or port.layout)

    def _default_samples(self) -> list[Sample]:
        if self._photo_groups:
            return [Sample(name, path, seed=at) for at, (name, path) in enumerate(sample_photos().items())]
        return [Sample(f"seeded {at + 1}", seed=at) for at in range(GENERATED_SAMPLES if self.groups else 1)]

    def at_sizes(self, sizes: Mapping[str, tuple[int, ...]]) -> Feeder:
        """The same samples, with the last side's inputs at `sizes`."""
        other = copy.copy(self)
        last = len(self.graphs) - 1
        other.groups = [
            {side: replace(port, size=sizes.get(port.name)) if side == last else port for side, port in group.items()}
            for group in self.groups
        ]
        other._photo_groups = [other.groups[self.groups.index(group)] for group in self._photo_groups]
        other.preprocess = tuple(other._chosen(side, steps) for side, steps in enumerate(self.preprocess))
        return other

    def next_state(self, outputs: Sequence[Mapping[str, Any]], partners: Mapping[str, str]) -> list[dict[str, Any]]:
        """Each side's state inputs for the next frame. `partners` gives B's name for each output of A."""
        state: list[dict[str, Any]] = [{} for _ in outputs]
        for group in self.groups:
            if output := self.state.get(_lead(group).name):
                for side, port in group.items():
                    if (name := partners.get(output) if side else output) in outputs[side]:
                        state[side][port.name] = outputs[side][name]
        return state

    def probes(self, first: Sample) -> list[Sample]:
        """A sample again at a second size and at a second batch, where the models leave those free."""
        if first.arrays is not None or self.state or any(map(callable, self.preprocess)):
            return []
        probes = replace(first, name="a second size", second_size=True), replace(first, name="a batch of 2", batch=2)
        return [probe for probe in probes if self._shapes(probe, {}) != self._shapes(first, {})]

    def prepare(self, sample: Sample) -> Prepared | Skipped:
        feeds: tuple[dict[str, Any], ...] = tuple({} for _ in self.graphs)
        picture = None
        if sample.photo is not None:
            try:
                photo = open_photo(sample.photo, self._least_side())
            except NbmodelError as error:
                return Skipped(sample.name, str(error))
            picture = self._feed_photo(photo, sample, feeds)
        else:
            self._feed_arrays(sample.read_arrays(), feeds)
        states = [group for group in self.groups if _lead(group).name in self.state]
        stateless = frozenset(p.name for group in states for side, p in group.items() if p.name not in feeds[side])
        self._fill_in(sample, feeds)
        return Prepared(sample, feeds, picture, stateless)

    def _least_side(self) -> int | None:
        sizes = [steps.size for steps in self.preprocess if isinstance(steps, Preprocess) and steps.size]
        return max(map(max, sizes)) if len(sizes) == len(self.preprocess) else None

    def _photo_shape(self, group: dict[int, Port], side: int, sample: Sample) -> dict[str, int]:
        steps = self.preprocess[side]
        height, width = PHOTO_SIZES[1] if sample.second_size or not isinstance(steps, Preprocess) else steps.size or ()
        return {"N": sample.batch, "C": group[side].channels, "H": height, "W": width} | _photo_dims(group, side)

    def _feed_photo(self, photo: Image.Image, sample: Sample, feeds: tuple[dict[str, Any], ...]) -> Image.Image:
        made: dict[Any, tuple[Image.Image, np.ndarray]] = {}
        picture = photo
        for at, group in enumerate(self._photo_groups):
            for side, port in group.items():
                steps = self.preprocess[side]
                if not isinstance(steps, Preprocess):
                    feeds[side].update(self._from_function(photo, side, group) if at == 0 else {})
                    continue
                shape = self._photo_shape(group, side, sample)
                check_size(port.name, tuple(shape.values()))
                recipe = repr(steps), *shape.values(), port.dtype, at
                if recipe not in made:
                    fitted = steps.fit(photo, (shape["H"], shape["W"]))
                    made[recipe] = fitted, _batch(steps.planes(fitted, shape["C"]), shape["N"], at, steps, port)
                picture, feeds[side][port.name] = made[recipe] if at == 0 else (picture, made[recipe][1])
        return picture

    def _from_function(self, photo: Image.Image, side: int, group: dict[int, Port]) -> dict[str, Any]:
        function = self.preprocess[side]
        assert callable(function)
        try:
            result = function(photo.copy())
        except Exception as error:
            raise NbmodelError(f"The preprocessing function raised {error!r}. It is given a PIL image.") from error
        own = {group[side].name: group[side] for group in self.groups if side in group}
        feed = {}
        for name, value in (result if isinstance(result, Mapping) else {group[side].name: result}).items():
            if name not in own:
                raise unknown("input", name, own)
            array = _typed(value, own[name])
            array = _arranged(array[None] if array.ndim + 1 == len(own[name].dims or ()) else array, own[name])
            _require_fit(array, [own[name]])
            feed[name] = array
        return feed

    def _feed_arrays(self, arrays: Mapping[str, Any] | np.ndarray, feeds: tuple[dict[str, Any], ...]) -> None:
        by_name = {port.name: group for group in self.groups for port in group.values()}
        if isinstance(arrays, np.ndarray):
            if len(self.groups) != 1:
                raise NbmodelError(f"One array was given for the inputs {quoted(by_name)}. Give a dict by input name.")
            arrays = {next(iter(by_name)): arrays}
        for given, value in arrays.items():
            name = given if given in by_name else str(given).removeprefix("in:")
            if name not in by_name:
                raise unknown("input", name, by_name)
            group = by_name[name]
            typed = {side: _typed(value, port) for side, port in group.items()}
            if not _lead(group).is_sequence:
                _require_fit(next(iter(typed.values())), list(group.values()))
            for side, port in group.items():
                feeds[side][port.name] = _arranged(typed[side], port)

    def _fill_in(self, sample: Sample, feeds: tuple[dict[str, Any], ...]) -> None:
        missing = [g for g in self.groups if any(port.name not in feeds[side] for side, port in g.items())]
        shapes = self._shapes(sample, feeds[0]) if missing else {}
        for group in missing:
            lead = _lead(group)
            if lead.name in self.state:
                value = np.zeros(shapes[lead.name], lead.dtype)
            else:
                readers = [(self.graphs[side], port.name) for side, port in group.items()]
                value = generate(readers, lead, shapes, sample.seed)
                self.made_up |= set() if self.is_generated else {lead.name}
            for side, port in group.items():
                fed = feeds[side].setdefault(port.name, _arranged(_typed(value, port), port))
                if not port.is_sequence and not port.takes(fed.shape):
                    raise IncomparableError(
                        f"Input `{lead.name}` is {shape_text(lead.dims)} in A and {shape_text(port.dims)} in B, "
                        "so no values suit both."
                    )

    def _shapes(self, sample: Sample, fed: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
        """The shape of each group's first input. Dimensions with one name get one size."""
        known: dict[str, Sequence[int | str]] = {}
        for group in self.groups:
            side, lead = next(iter(group.items()))
            if isinstance(fed.get(lead.name), np.ndarray):
                known[lead.name] = fed[lead.name].shape
            elif sample.photo is not None and group in self._photo_groups and lead.layout:
                known[lead.name] = [self._photo_shape(group, side, sample)[axis] for axis in lead.layout]
            else:
                known[lead.name] = _merged(group)
        bound = {
            symbol: size
            for lead in map(_lead, self.groups)
            for symbol, size in zip(lead.declared or (), known[lead.name], strict=False)
            if isinstance(symbol, str) and symbol.strip("?") and isinstance(size, int)
        }
        return {
            name: tuple(
                dim
                if isinstance(dim, int)
                else 1
                if name in self.state
                else bound.get(dim, _free(dim, axis, dims, sample))
                for axis, dim in enumerate(dims)
            )
            for name, dims in known.items()
        }


def _groups(sides: Sequence[dict[str, Port]]) -> list[dict[int, Port]]:
    groups = {name: {0: port} for name, port in sides[0].items()}
    if len(sides) == 1:
        return list(groups.values())
    partners = {other: name for name, other in pair_names(*sides).items()}
    for other, name in partners.items():
        groups[name][1] = sides[1][other]
    return [*groups.values(), *({1: port} for name, port in sides[1].items() if name not in partners)]


def _lead(group: dict[int, Port]) -> Port:
    return next(iter(group.values()))


def _merged(group: dict[int, Port]) -> tuple[int | str, ...]:
    """The first input's dimensions, with those that its partner fixes."""
    first, *others = [port.dims for port in group.values() if port.dims is not None] or [(FREE_SIZES[0],)]
    if not others or len(others[0]) != len(first):
        return first
    return tuple(y if isinstance(x, str) and isinstance(y, int) else x for x, y in zip(first, others[0], strict=True))


def _photo_dims(group: dict[int, Port], side: int) -> dict[str, int]:
    """The fixed batch, height and width: a side's own, or else its partner's."""
    return {
        axis: size
        for port in (*group.values(), group[side])
        for axis, size in zip(port.layout or "", port.dims or (), strict=False)
        if isinstance(size, int) and axis != "C"
    }


def _free(symbol: str, axis: int, dims: Sequence[int | str], sample: Sample) -> int:
    word = symbol.lower()
    if "batch" in word or (axis == 0 and not any(part in word for part in ("seq", "len", "time"))):
        return sample.batch
    # With nothing cached, a mask is as long as the new tokens, whatever formula names its length.
    return 0 if word.startswith("past") and "+" not in word else FREE_SIZES[sample.second_size]


def _batch(planes: np.ndarray, count: int, turn: int, steps: Preprocess, port: Port) -> np.ndarray:
    """Further items of a batch, and further image inputs, get the photo shifted, so that mixing them up shows."""
    layout = steps.layout or "NCHW"
    array = (
        planes[None]
        if count == 1 and not turn
        else np.stack([np.roll(planes, 3 * turn + 5 * at, 2) for at in range(count)])
    )
    array = array.transpose(0, 2, 3, 1) if layout.endswith("C") else array
    if port.dtype.kind in "iu":
        array = np.rint(array - 128 * (port.dtype == np.int8)).clip(np.iinfo(port.dtype).min, np.iinfo(port.dtype).max)
    return np.ascontiguousarray(array if "N" in layout else array[0], port.dtype)


def _typed(value: Any, port: Port) -> Any:
    if port.is_sequence:
        return [_typed(item, replace(port, is_sequence=False)) for item in value]
    try:
        array = np.asarray(value)
        with np.errstate(all="ignore"):
            typed = np.asarray(array, port.dtype, order="C")
        if port.dtype.kind in "iub" and not np.array_equal(array, typed):
            raise ValueError("they would be rounded")
    except (ValueError, TypeError) as error:
        raise NbmodelError(f"Input `{port.name}` takes {port.dtype}, and these values do not fit: {error}.") from None
    return typed


def _arranged(array: Any, port: Port) -> Any:
    """With the channels moved, if that is what makes it fit."""
    if port.is_sequence or port.takes(array.shape):
        return array
    moved = (array.transpose(axes) for axes in channel_moves(array.ndim))
    return np.asarray(next((option for option in moved if port.takes(option.shape)), array), order="C")


def _require_fit(array: np.ndarray, takers: list[Port]) -> None:
    if not any(port.takes(array.shape) for port in takers):
        raise NbmodelError(
            f"Input `{takers[0].name}` is {shape_text(takers[0].dims)}, but the array for it is "
            f"{shape_text(array.shape)}. Give an array of that shape, or give its shape as the input's size."
        )
