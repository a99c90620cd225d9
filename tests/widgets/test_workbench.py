import gc
import json
import runpy
import weakref

import onnx
import pytest

import nbmodel
from nbmodel import NbmodelError, Workbench
from nbmodel.checks import registry
from nbmodel.widgets.scopes import ScopesPanel
from tests.samples import parse
from tests.widgets.broken import pooled
from tests.widgets.driver import buttons, click, enter, page, send, text

TABS = ["Findings", "Details", "History", "Scopes", "Tools", "Table and summary", "Which sizes work?"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def toolbar(workbench):
    return workbench.children[0]


def test_a_click_repairs_compares_and_can_be_undone():
    workbench = Workbench(pooled())
    findings = workbench.show("Findings")
    click(findings, "Apply")
    assert workbench.model.shapes["y"].shape == (1, 7, 4, 4)
    assert "No problems found" in text(findings)
    assert workbench.report.verdict == "restored"
    click(toolbar(workbench), "Undo")
    assert "shape-mismatch" in text(findings)
    click(toolbar(workbench), "Redo")
    assert len(workbench.model.steps) == 1
    assert not buttons(toolbar(workbench), "Redo")


def test_a_preview_lists_the_changes_and_takes_no_step():
    workbench = Workbench(pooled())
    findings = workbench.show("Findings")
    click(findings, "Preview")
    assert "ceil_mode" in text(findings)
    assert workbench.state.diff[1].shapes["p"].shape == (1, 3, 4, 4)
    assert not workbench.model.steps
    click(toolbar(workbench), "Back to the model")
    assert workbench.state.diff is None


def test_saving_over_a_file_asks_first(tmp_path):
    workbench, file = Workbench(pooled(ceil=1)), tmp_path / "other.onnx"
    file.write_text("precious")
    click(toolbar(workbench), "Save model", path="other.onnx")
    click(toolbar(workbench), "Cancel")
    assert file.read_text() == "precious"
    click(toolbar(workbench), "Save model", path="other.onnx")
    click(toolbar(workbench), "Replace")
    onnx.checker.check_model(file, full_check=True)
    assert "Saved" in text(toolbar(workbench))


def test_a_closed_workbench_lets_go_of_its_model():
    workbench = Workbench(pooled())
    assert "shape-mismatch" in text(workbench.show("Findings"))
    model = weakref.ref(workbench.model)
    workbench.close()
    del workbench
    gc.collect()
    assert model() is None


def test_two_hundred_clicks_of_repair_and_undo_do_not_grow_memory():
    workbench = Workbench(pooled())
    findings = workbench.show("Findings")

    def objects_after(rounds):
        for _ in range(rounds):
            send(findings, buttons(findings, "Apply")[0]["data-click"])
            send(toolbar(workbench), "undo")
        assert workbench.wait(60)
        gc.collect()
        return len(gc.get_objects())

    click(findings, "Apply")
    workbench.undo()
    before = objects_after(10)
    assert objects_after(100) - before < 1000


def test_a_failed_save_is_said_in_the_widget():
    workbench = Workbench(pooled())
    click(toolbar(workbench), "Save model", path="nowhere/model.onnx")
    assert "its folder does not exist" in text(toolbar(workbench))


def test_the_size_field_sets_and_frees_the_sizes_looked_at():
    workbench = Workbench(pooled(ceil=1, size="h, w"), shapes={"x": (1, 3, 8, 8)})
    enter(toolbar(workbench), "Size of x", "1x3x20x10")
    assert workbench.state.shapes["c"].shape == (1, 4, 10, 5)
    enter(toolbar(workbench), "Size of x", "1,3")
    assert "has 4 dimensions" in text(toolbar(workbench))
    enter(toolbar(workbench), "Size of x", "")
    assert workbench.model.sizes == {}


def test_a_selection_opens_the_details_unless_it_is_made_beside_the_graph():
    workbench = Workbench(pooled())
    findings = workbench.show("Findings")
    click(findings, "Show the cause")
    assert (workbench.selected, findings.shown) == ("pool", True)
    workbench.selected = "pool"
    assert not findings.shown
    with pytest.raises(NbmodelError, match="no node `cnov`"):
        workbench.selected = "cnov"


def test_with_no_model_it_offers_the_gallery_and_files(tmp_path):
    (tmp_path / "models").mkdir()
    pooled().save("models/mine.onnx")
    (tmp_path / "models" / "empty.onnx").touch()
    workbench = Workbench()
    opener = workbench.children[1]
    assert "Inception-BN" in text(opener)
    with pytest.raises(NbmodelError, match="No model is open"):
        workbench.save("nothing.onnx")
    click(opener, "models/")
    click(opener, "empty.onnx")
    assert "empty" in text(toolbar(workbench))
    click(opener, "mine.onnx")
    assert workbench.model.name == "mine.onnx"
    assert opener not in workbench.children


def test_the_script_and_the_recipe_repeat_the_clicks():
    pooled().save("net.onnx")
    workbench = Workbench("net.onnx")
    click(workbench.show("Findings"), "Apply")
    workbench.apply("rename", node="act", name="relu")
    click(workbench.show("History"), "Save script")
    click(workbench.show("History"), "Save recipe")
    assert runpy.run_path("net.repair.py")["model"].to_proto() == workbench.model.to_proto()

    history = Workbench(pooled(ceil=1)).show("History")
    click(history, "Replay", path="net.recipe.json")
    assert [step.name for step in history.state.model.steps] == ["rename"]
    assert "no longer apply" in text(history)


def test_any_two_steps_or_files_can_be_told_apart():
    workbench = Workbench(pooled(ceil=1))
    workbench.apply("bypass", node="act")
    workbench.apply("set-attribute", node="conv", name="strides", value=[1, 1])
    history = workbench.show("History")
    click(history, "Show changes", before="0", after="2")
    assert "removed" in text(history)
    assert "strides" in page(history).select_one(".nbm-diff").get_text()
    workbench.save("same.onnx")
    click(history, "Diff with it", path="same.onnx")
    assert "No differences" in text(history)


def test_a_pasted_error_leads_to_its_node_and_cause():
    workbench = Workbench(pooled())
    error = "[ONNXRuntimeError] : 1 : FAIL : Node (join) Op (Concat) [ShapeInferenceError] Can't merge shape info."
    click(workbench.show("Findings"), "Find the node", text=error)
    assert (workbench.selected, workbench.state.highlight) == ("join", ("pool",))


def test_a_minimal_model_still_shows_the_fault():
    click(Workbench(pooled()).show("Findings"), "Save minimal model", path="small.onnx")
    assert nbmodel.load("small.onnx").findings[0].code == "shape-mismatch"


def test_a_target_changes_the_findings():
    workbench = Workbench(pooled(ceil=1))
    click(workbench.show("Tools"), "Set target", target="opset 13")
    assert any(finding.severity == "error" for finding in workbench.state.findings)


def test_an_offer_is_checked_by_the_executor():
    workbench = Workbench(pooled(ceil=1))
    tools = workbench.show("Tools")
    names = [card["data-key"] for card in page(tools).select(".nbm-choice")]
    click(tools, "Apply", nth=names.index("write-shapes"))
    assert workbench.model.snapshot.main.value_info
    assert workbench.report.verdict == "identical"


def test_input_sizes_can_be_freed_in_the_model():
    workbench = Workbench(parse("g (float[1, 8] x) => (float[1, 8] y) { y = Relu (x) }"))
    enter(workbench.show("Tools"), "Declared size of x", "2, length")
    assert str(workbench.model.shapes["y"]) == "float32 2×length"


def test_a_users_check_shows_once_it_is_defined(monkeypatch):
    workbench = Workbench(pooled(ceil=1))
    assert "No problems found" in text(workbench.show("Findings"))
    monkeypatch.setattr(registry, "_checks", dict(registry._checks))

    @nbmodel.check
    def no_relu(graph):
        yield nbmodel.Problem("no-relu", "Our chip has no Relu.", graph.node("act"))

    workbench.state.follow_rules()
    assert "Our chip has no Relu." in text(workbench.show("Findings"))


def test_the_table_sorts_filters_and_selects():
    workbench = Workbench(pooled(ceil=1))
    table = workbench.show("Table and summary")
    click(table, "Multiply-adds")
    first = [cell.get_text() for cell in page(table).select_one("tbody tr")]
    assert first[:5] == ["conv", "Conv", "float32 1×4×4×4", "108", f"{4 * 4 * 4 * 27:,}"]
    click(table, "Filter", text="relu")
    click(table, "act")
    assert (len(page(table).select("tbody tr")), workbench.selected) == (1, "act")


def test_the_sizes_that_work_are_said_and_drawn():
    proto = parse("g (float[1, 1, h, 8] x) => (float[1, 16, ?, 2] y) { y = SpaceToDepth <blocksize = 4> (x) }")
    workbench = Workbench(proto, shapes={"x": (1, 1, 9, 8)})
    sizes = workbench.show("Which sizes work?")
    assert "multiple of 4" in text(sizes)
    assert len(sizes.figures) == 1
    click(sizes, "Look at")
    assert workbench.model.sizes == {"x": (1, 1, 8, 8)}


def test_a_scope_marks_its_captures_and_is_exported(tmp_path):
    branches = (
        "then_branch = a () => (float[2] t) { [use] t = Neg (r) }, else_branch = b () => (float[2] e) { e = Abs (x) }"
    )
    source = f"g (float[2] x, bool c) => (float[2] y) {{ [make] r = Relu (x) [pick] y = If <{branches}> (c) }}"
    panel = ScopesPanel(nbmodel.load(parse(source)))
    click(panel, "then_branch")
    assert panel.state.highlight == ("make", "use")
    click(panel, "Save JSON", path="scopes.json")
    assert json.loads((tmp_path / "scopes.json").read_text()) == panel.state.model.scopes.to_dict()
    click(panel, "Write it into the model")
    assert "nbmodel.scopes" in panel.state.model.snapshot.metadata


def test_stand_in_weights_are_announced():
    proto = pooled().to_proto()
    proto.metadata_props.add(key="nbmodel.stand_in_weights", value="The weights are made up.")
    assert "The weights are made up." in text(toolbar(Workbench(proto)))


def test_names_from_the_model_stay_text_in_every_panel():
    name = '"><img src=x>`<img>`'
    proto = pooled().to_proto()
    proto.graph.name = proto.doc_string = proto.graph.node[0].name = name
    proto.graph.node[0].output[0] = proto.graph.node[1].input[0] = name + "!"
    workbench = Workbench(proto)
    workbench.selected = name
    for panel in [toolbar(workbench), *TABS]:
        assert page(workbench.show(panel) if panel in TABS else panel).find("img") is None
    assert name in text(workbench.show("Details"))
    assert workbench.state.error == ""
