"""Break a model, diagnose it, repair it, and hold the result against the healthy model's outputs."""

import random
import warnings
from dataclasses import dataclass
from functools import lru_cache
from itertools import count

import numpy as np
import onnx

import nbmodel
from tests.injection.faults import BEYOND_REPAIR, FAULTS
from tests.injection.networks import network
from tests.injection.subject import NoPlaceError, Subject
from tests.samples import run

# Faults in different lists leave each other's places alone, so they can meet in one model.
_FAMILIES = (
    ("double-constant", "mixed-float16", "int32-shape-input"),
    ("pools-round-down", "pool-pads-short", "auto-pad-with-pads", "pool-pad-exceeds-kernel"),
    ("unsorted-nodes", "duplicate-value-names", "subgraph-returns-outer", "subgraph-name-shadowing"),
    ("conv-group-wrong", "prelu-slope-rank", "gemm-missing-flatten", "lost-transpose", "hardcoded-batch-reshape"),
    ("ir-version-too-new", "wrong-output-dtype", "attribute-vs-input", "upsample-deprecated", "wrong-output-shape"),
)
SEVERAL = "three-faults"
KINDS = (*FAULTS, SEVERAL)


@dataclass(frozen=True)
class Case:
    kind: str
    seed: int
    healthy: onnx.ModelProto
    broken: Subject
    culprits: list[set[str]]

    def open(self):
        return nbmodel.load(self.broken.model, shapes={name: array.shape for name, array in self.broken.feed.items()})


@dataclass(frozen=True)
class Score:
    found: bool
    single: bool
    """As many findings as faults."""
    culprit_first: bool
    outcome: str
    """"restored"; "asked", where the choice is left to the user; "explained", if beyond repair; or "missed"."""

    @property
    def is_right(self):
        return self.found and self.single and self.culprit_first and self.outcome != "missed"


def _broken(model, feed, kinds, seed):
    subject, culprits = Subject(model, feed), []
    for kind in kinds:
        subject.seed = f"{seed}{kind}"
        culprits.append(FAULTS[kind](subject))
    return subject, culprits


def _shows(subject):
    """Whether the checker or the runtime objects. A model that merely computes something else cannot be told apart."""
    try:
        onnx.checker.check_model(subject.model, full_check=True)
        outputs = nbmodel.load(subject.model).run(subject.feed)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, nbmodel.NbmodelError):
        return True
    return not all(array.size and np.isfinite(array).all() for array in outputs.values())


def inject(kind, model, feed, seed):
    """A case of this kind in `model`, or None if it has no place for one."""
    rng, kinds = random.Random(seed), [kind]
    if kind == SEVERAL:
        families = rng.sample(_FAMILIES, 3)
        kinds = [next((k for k in rng.sample(f, len(f)) if inject(k, model, feed, seed)), None) for f in families]
    try:
        subject, culprits = _broken(model, feed, filter(None, kinds), seed)
    except NoPlaceError:
        return None
    named = [name for group in culprits for name in group]
    is_fit = all(kinds) and len(named) == len(set(named)) and _shows(subject)
    return Case(kind, seed, model, subject, culprits) if is_fit else None


generated = lru_cache(maxsize=1024)(network)


def cases(kind, start=0):
    """Cases of one kind in generated networks, without end."""
    return filter(None, (inject(kind, *generated(seed), seed) for seed in count(start)))


def faults_of(findings):
    return [finding for finding in findings if finding.severity != "note"]


def restores(model, expected, feed, tolerance=1e-4):
    """Whether `model` is sound, and gives the `expected` outputs."""
    if faults_of(model.findings):
        return False
    onnx.checker.check_model(proto := model.to_proto(), full_check=True)
    outputs = run(proto, feed)
    return all(
        outputs[name].shape == array.shape and np.allclose(outputs[name], array, tolerance, tolerance)
        for name, array in expected.items()
    )


def score(case):
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        model = case.open()
        found = faults_of(model.check(inputs=case.broken.feed) if case.kind == "nan-source" else model.findings)
        firsts = {name.partition("#")[0] for finding in found for name in finding.culprits[:1]}
        is_named = all(not group or group & firsts for group in case.culprits)
        return Score(bool(found), len(found) == len(case.culprits), is_named, _outcome(case, model, found))


def _outcome(case, model, found):
    repaired, feed = model.repair(), case.broken.feed
    if case.kind in BEYOND_REPAIR:
        is_made_up = repaired.steps or any(r.effect != "changes" for finding in found for r in finding.repairs)
        return "missed" if is_made_up else "explained"
    # Weights that went through float16 have lost digits for good.
    tolerance = 2e-2 if case.kind in ("mixed-float16", SEVERAL) else 1e-4
    expected = run(case.healthy, feed)
    if restores(repaired, expected, feed, tolerance):
        return "restored"
    choices = [repair for finding in faults_of(repaired.findings) for repair in finding.repairs]
    is_offered = any(restores(repaired.apply(choice).repair(), expected, feed, tolerance) for choice in choices)
    return "asked" if is_offered else "missed"
