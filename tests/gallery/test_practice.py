import numpy as np
import onnx
import pytest

from nbmodel import gallery
from tests.samples import run

CULPRITS = {"head": "classifier", "groups": "depthwise", "precision": "energy", "skip": "down", "batch": "to_rows"}


@pytest.mark.parametrize("name", gallery.puzzles())
def test_each_puzzle_has_one_error_that_can_be_repaired(name):
    puzzle = gallery.puzzles()[name]
    (error,) = (finding for finding in puzzle.model.findings if finding.severity == "error")
    assert any(culprit.startswith(CULPRITS[name]) for culprit in error.culprits)
    fixed = puzzle.model.repair().to_proto()
    onnx.checker.check_model(fixed, full_check=True)
    photos = np.ones(puzzle.model.shapes["photo"].shape, np.float32)
    (output,) = run(fixed, {"photo": photos}).values()
    assert len(output) == len(photos)
