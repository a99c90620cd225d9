"""Inject each kind of fault at seeded places, find its cause and restore the outputs."""

from itertools import islice

import numpy as np
import onnx
import pytest

import nbmodel
from tests.injection.real import REAL, real_cases
from tests.injection.scoring import KINDS, cases, faults_of, generated, score

CASES = 10


@pytest.mark.parametrize("kind", KINDS)
def test_a_fault_in_a_generated_network(kind):
    scores = {case.seed: score(case) for case in islice(cases(kind), CASES)}
    assert all(result.found for result in scores.values())
    # Sizes can coincide so that a fault passes its own node, and a width can be cut in either of two joined layers.
    allowed = 1 if kind in ("lost-transpose", "channel-mismatch") else 0
    assert len(misses := {seed: result for seed, result in scores.items() if not result.is_right}) <= allowed, misses


@pytest.mark.parametrize("name", [pytest.param(n, marks=[pytest.mark.hub] * (n == "minilm")) for n in REAL])
def test_faults_in_a_real_model(name):
    kinds = ("pools-round-down", "double-constant", "subgraph-name-shadowing")
    scores = {case.kind: score(case) for case in real_cases(name, kinds, seeds=1)}
    assert scores
    assert all(result.is_right for result in scores.values()), scores


def test_healthy_networks_raise_no_alarm_and_are_left_alone():
    for seed in range(100):
        proto, feed = generated(seed)
        onnx.checker.check_model(proto, full_check=True)
        for shapes in ({}, {name: np.shape(array) for name, array in feed.items()}):
            model = nbmodel.load(proto, shapes=shapes)
            assert not faults_of(model.findings), seed
            assert model.repair() is model
