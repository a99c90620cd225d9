import onnx
import pytest

from nbmodel import gallery

CULPRITS = {"head": "classifier", "groups": "depthwise", "precision": "energy", "skip": "down", "batch": "to_rows"}


@pytest.mark.parametrize("name", gallery.puzzles())
def test_each_puzzle_has_one_error_that_can_be_repaired(name):
    puzzle = gallery.puzzles()[name]
    (error,) = (finding for finding in puzzle.model.findings if finding.severity == "error")
    assert any(culprit.startswith(CULPRITS[name]) for culprit in error.culprits)
    onnx.checker.check_model(puzzle.model.repair().to_proto(), full_check=True)
