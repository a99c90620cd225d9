"""The outside corpus of broken and healthy models, scored as its README says."""

import json

import numpy as np
import onnx
import pytest

import nbmodel
from tests.injection.scoring import faults_of
from tests.samples import run, shared_cases

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
every_case = pytest.mark.parametrize("folder", shared_cases("faults/*"))


def opened(folder):
    case = json.loads((folder / "case.json").read_text())
    return case, nbmodel.load(folder / "model.onnx", shapes=case["shapes"])


def arrays(folder, side):
    stored = np.load(next(folder.glob("*.npz")))
    return {key.removeprefix(side): stored[key] for key in stored if key.startswith(side)}


@every_case
def test_each_fault_gives_one_finding_with_its_culprit_first(folder):
    case, model = opened(folder)
    checked = faults_of(model.check(inputs=arrays(folder, "in:")))
    assert len(checked) == case["faults"]
    for group in case.get("culprit_groups") or filter(None, [case["culprits"]]):
        assert any(finding.culprits[0] in group for finding in checked)
    static = [] if case["runtime_only"] else [finding.code for finding in checked]
    assert [finding.code for finding in faults_of(model.findings)] == static


@every_case
def test_what_onnxruntime_refuses_is_an_error(folder):
    case, model = opened(folder)
    runs = case["healthy"] or "onnxruntime: runs" in case["stock_error"]
    assert runs or model.findings[0].severity == "error"


@every_case
def test_repair_restores_the_outputs_or_leaves_the_model_alone(folder, tmp_path):
    case, model = opened(folder)
    repaired = model.repair()
    if not case["repairable"]:
        assert repaired is model
        assert all(r.effect == "changes" for finding in faults_of(model.findings) for r in finding.repairs)
        return
    assert repaired.repair() is repaired
    assert not faults_of(repaired.findings)
    repaired.save(path := tmp_path / "repaired.onnx")
    onnx.checker.check_model(path, full_check=True)
    outputs = run(path, arrays(folder, "in:"))
    for name, expected in arrays(folder, "out:").items():
        np.testing.assert_allclose(outputs[name], expected, case["rtol"], case["atol"], strict=True)


@every_case
def test_each_stock_error_leads_to_a_finding(folder):
    case, model = opened(folder)
    errors = [text.strip() for text in (case["stock_error"] or "").split(" | onnxruntime:")]
    for error in errors:
        if error and not error.startswith(("checker: passes", "runs", "the process dies")):
            location = model.locate(error)
            assert location.finding in faults_of(model.findings), error
            if case["faults"] == 1 and case["symptom"] and "Non-zero status" in error:
                assert location.node_id == case["symptom"]


@every_case
def test_a_minimal_model_still_shows_the_fault(folder):
    _, model = opened(folder)
    for finding in faults_of(model.findings):
        part = model.minimal(finding)
        assert [other.code for other in faults_of(part.findings)] == [finding.code]
        assert len(part.snapshot.index.nodes) < len(model.snapshot.index.nodes)


@every_case
def test_a_recipe_repairs_a_fresh_copy_in_the_same_way(folder, tmp_path):
    _, model = opened(folder)
    repaired = model.repair()
    repaired.recipe().save(tmp_path / "recipe.json")
    replay = nbmodel.load(folder / "model.onnx").replay(tmp_path / "recipe.json")
    assert not replay.skipped
    assert replay.model.steps == repaired.steps
    assert list(map(str, replay.model.findings)) == list(map(str, repaired.findings))
