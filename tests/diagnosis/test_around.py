"""What surrounds the findings: other tools' verdicts and errors, scripts, and a user's own rules."""

import json
import runpy
import subprocess

import numpy as np
import pytest

import nbmodel
from nbmodel import gallery
from nbmodel.checks import registry as checks
from nbmodel.repairs import registry as repairs
from tests.injection.scoring import faults_of
from tests.samples import parse


def opened(nodes, result="float[2,3]", opset=18, **weights):
    return nbmodel.load(parse(f"g (float[2,3] x) => ({result} y) {{ {nodes} }}", opset=opset, **weights))


def codes(findings):
    return [(finding.code, finding.severity) for finding in faults_of(findings)]


NO_KERNEL = "a = Cast<to=11>(x) [erf] b = Cos(a) c = Acosh(b) y = Cast<to=1>(c)"


def test_what_only_onnxruntime_refuses_is_a_finding_in_its_words():
    model = opened(NO_KERNEL)
    assert not model.findings
    (finding,) = model.check()
    assert (finding.code, finding.severity) == ("runtime-refuses", "error")
    assert "Could not find an implementation" in finding.message


def test_a_refusal_behind_a_known_fault_is_found_and_the_known_one_is_not_repeated():
    model = opened("[twin] u = Relu(x) [twin] v = Relu(u)" + NO_KERNEL.replace("(x)", "(v)"))
    assert codes(model.check()) == [("duplicate-node-name", "error"), ("runtime-refuses", "error")]


def test_a_custom_operator_that_onnxruntime_lacks_is_one_finding():
    header = '<ir_version: 10, opset_import: ["": 18, "com.acme": 1]>'
    model = nbmodel.load(parse(header + "g (float[2] x) => (float[2] y) { [plugin] y = com.acme.Fancy(x) }"))
    assert [finding.severity for finding in model.findings] == ["note"]
    assert [(f.code, f.severity, f.node) for f in model.check()] == [("custom-operator", "error", "plugin")]


def test_what_only_the_checker_refuses_is_a_warning():
    proto = parse("g (float[2,3] x) => (float[2,3] y) { y = Relu(x) }")
    for _ in range(2):
        proto.metadata_props.add(key="author", value="a")
    assert codes(nbmodel.load(proto).check()) == [("checker-refuses", "warning")]


def test_a_warning_becomes_an_error_where_the_run_fails_on_it():
    text = "g (float[n,6] x) => (float[?,2,3] y) { [split] y = Reshape(x, sizes) }"
    model = nbmodel.load(parse(text, sizes=[1, 2, 3]))
    assert codes(model.check()) == [("frozen-batch", "warning")]
    assert codes(model.check(inputs={"x": np.ones((4, 6), np.float32)})) == [("frozen-batch", "error")]


@pytest.mark.parametrize(
    ("nodes", "code"),
    [
        ("a = Sub(x, x) [bad] b = Div(a, a) y = Relu(b)", "non-finite"),
        ("a = Mul(x, big) [bad] b = Exp(a) c = Sub(b, b) y = Neg(c)", "non-finite"),
        ("a = Mul(x, big) i = Cast<to=7>(a) [bad] y = GatherElements(x, i)", "run-failure"),
    ],
)
def test_a_run_names_the_first_node_that_goes_wrong(nodes, code):
    model = opened(nodes, big=np.float32(1000))
    assert not model.check()
    (finding,) = model.check(inputs={"x": np.ones((2, 3), np.float32)})
    assert (finding.code, finding.culprits[0]) == (code, "bad")


def test_findings_start_no_process(monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", lambda *_, **__: pytest.fail("a process was started"))
    (finding,) = opened("y = Trilu(x)").with_target("opset 13").findings
    assert not finding.repairs
    assert "Trilu `Trilu@y` does not exist" in finding.message


@pytest.fixture(scope="module")
def inception():
    return gallery.inception_bn()


@pytest.mark.parametrize(
    "error",
    [
        '[E] [TRT] ModelImporter.cpp:771: While parsing node number {number} [Concat -> "mixed_3c"]:',
        "[E] Error[4]: [graphShapeAnalyzer.cpp::analyzeShapes::1872] Error Code 4: Miscellaneous "
        "(IConcatenationLayer mixed_3c: all concat input tensors must have the same dimensions)",
        "[TensorRT] ERROR: mixed_3c: all concat input tensors must have the same dimensions except on the axis",
        "In node {number} with name: mixed_3c and operator: Concat (importConcat): INVALID_NODE: Invalid Node",
        "Could not find any implementation for node {{ForeignNode[mixed_3c...prob]}}.",
        "Non-zero status code returned while running Concat node. Name:'mixed_3c' Status Message: Non concat axis",
        "[ShapeInferenceError] (op_type:Concat, node name: mixed_3c): [ShapeInferenceError] Can't merge shape info.",
    ],
)
def test_a_pasted_error_leads_to_the_node_and_its_cause(inception, error):
    number = [node.name for node in inception.snapshot.main.nodes].index("mixed_3c")
    location = inception.locate(error.format(number=number))
    assert (location.node_id, location.finding.culprits[0]) == ("mixed_3c", "pool_1")


@pytest.mark.parametrize(
    "error", ["", "Segmentation fault", "the data is a prob of a pool", "node number 999999 [Conv"]
)
def test_an_error_that_names_nothing_leads_nowhere(inception, error):
    location = inception.locate(error)
    assert (location.node_id, location.finding) == (None, None)


def test_a_script_repeats_the_clicks_whatever_the_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    proto = parse("g (float[2,3] x) => (float[2,3] y) { a = Mul(x, w) y = Relu(a) }", w=np.float64(2))
    proto.graph.node[0].name = 'it\'s\n"odd"\\'
    nbmodel.load(proto).save("it's.onnx")
    edited = nbmodel.load("it's.onnx").repair().rename("Relu@y", "last")
    (tmp_path / "script.py").write_text(edited.script(), encoding="utf-8")
    runpy.run_path("script.py")
    assert not nbmodel.load("it's.repaired.onnx").diff(edited)


def test_a_recipe_follows_a_renamed_fault_and_says_which_steps_no_longer_apply():
    recipe = opened("[old] a = Mul(x, w) [end] y = Relu(a)", w=np.float64(2)).repair().bypass("end").recipe()
    replay = opened("[new] y = Mul(x, w)", w=np.float64(3)).replay(recipe)
    assert replay.model.shapes["w"].dtype == "float32"
    assert [(step.name, "`end`" in reason) for step, reason in replay.skipped] == [("bypass", True)]


@pytest.mark.parametrize(
    ("recipe", "words"),
    [
        ({"version": "1", "steps": []}, "is not a whole number"),
        ({"version": 2, "steps": []}, "Upgrade"),
        ({"version": 1, "steps": [{"name": "bypass", "node": "a"}]}, "step 1, `bypass`, has the unknown key `node`"),
        ({"version": 1, "steps": [3]}, "step 1 has no name"),
        ([], "is not a recipe"),
    ],
)
def test_a_bad_recipe_is_refused_with_its_fault(tmp_path, recipe, words):
    (path := tmp_path / "recipe.json").write_text(json.dumps(recipe))
    with pytest.raises(nbmodel.NbmodelError, match=words):
        opened("y = Relu(x)").replay(path)


@pytest.fixture
def own_rules(monkeypatch):
    monkeypatch.setattr(checks, "_checks", dict(zip(map(str, checks.all_checks()), checks.all_checks(), strict=True)))
    monkeypatch.setattr(repairs, "_repairs", dict(enumerate(repairs.all_repairs())))

    @nbmodel.check
    def no_elu(graph):
        for node in graph.index.nodes.values():
            if node.is_a("Elu"):
                yield nbmodel.Problem("no-elu", "Our chip has no Elu.", node, severity="warning")


def test_a_users_check_and_repair_work_like_ours(own_rules):
    model = opened("[act] y = Elu(x)")
    assert (model.findings[0].node, model.findings[0].repairs) == ("act", ())

    @nbmodel.repair("use-relu", answers={"no-elu"}, effect="changes")
    def use_relu(graph, problem):
        yield nbmodel.Edit("Do nothing", [])
        yield nbmodel.Edit("Use Relu", [lambda draft: draft.update(problem.node, op="Relu")])

    assert [repair.title for repair in model.findings[0].repairs] == ["Use Relu"]
    assert model.repair().snapshot.node("act").op == "Relu"


def test_a_users_broken_rule_costs_only_itself(own_rules):
    nbmodel.check(lambda graph: 1 / 0)
    nbmodel.repair("broken", answers="no-elu")(lambda graph, problem: 1 / 0)
    with pytest.warns(RuntimeWarning, match="broken failed"):
        assert [finding.code for finding in opened("y = Elu(x)").findings] == ["check-failed", "no-elu"]


def test_a_users_check_that_yields_something_else_is_reported(own_rules):
    nbmodel.check(lambda graph: ["not a problem"])
    assert [finding.code for finding in opened("y = Relu(x)").findings] == ["check-failed"]
