import io
import json
import threading

import numpy as np
import pytest
from bs4 import BeautifulSoup
from onnxruntime.quantization import quantize_dynamic
from PIL import Image

import nbmodel
from nbmodel import gallery, runtime
from nbmodel.widgets.comparison import ComparisonPanel
from nbmodel.widgets.state import State
from tests.samples import parse
from tests.widgets.driver import click, enter, page, send, text


@pytest.fixture(scope="module")
def edges():
    return gallery.edge_detector()


@pytest.fixture(scope="module")
def repairs(edges):
    return tuple(edges.apply("pool-pads", variant=variant) for variant in ("round-up", "pad-both"))


def header(panel):
    return panel.children[0]


def finished(panel):
    assert panel.wait(120)
    assert not panel.state.error
    return panel.report


def photo(colour):
    file = io.BytesIO()
    Image.new("RGB", (40, 30), colour).save(file, "png")
    return file.getvalue()


def test_it_runs_after_each_repair_and_compares_an_undone_repair_with_the_next(edges, repairs):
    state = State(edges)
    panel = ComparisonPanel(state)
    assert "one model alone" in text(header(panel))

    state.push(repairs[0])
    assert finished(panel).verdict == state.report.verdict == "restored"
    assert "Stops at scales" in text(panel.show("Outputs"))
    enter(panel.show("Outputs"), "View", "heatmap")
    assert finished(panel).views == {"edges": "heatmap"}

    state.history = state.history.undo()
    state.push(repairs[1])
    click(header(panel), "Compare the two repairs")
    assert finished(panel).verdict == "different"
    assert "1×1×224×224shapes agree" in text(panel.show("Outputs"))
    assert len(page(panel.show("Outputs")).select("tbody img")) == 4 * 4


def test_any_two_steps_can_be_chosen(edges, repairs):
    panel = ComparisonPanel(repairs[0].rename("mix", "blend"))
    assert finished(panel).verdict == "identical"
    enter(header(panel), "Before", "0")
    assert finished(panel).verdict == "restored"


def test_a_late_result_is_never_shown_for_a_newer_model(edges, repairs, monkeypatch):
    computed, release, compare = threading.Event(), threading.Event(), runtime.compare

    def slow(*args, **options):
        report = compare(*args, **options)
        computed.set()
        release.wait(60)
        options["progress"](report)
        return report

    monkeypatch.setattr(runtime, "compare", slow)
    state = State(repairs[0])
    panel = ComparisonPanel(state)
    assert computed.wait(60)
    shown = []
    with state.lock:
        state.push(repairs[0].rename("mix", "blend"))
        assert panel.report is None
        header(panel).observe(lambda change: shown.append(change.new), "html")
        shown.append(header(panel).html)
    release.set()
    assert finished(panel).verdict == "identical"
    assert not any("Restored" in html for html in shown)


def test_stop_keeps_what_is_done_and_says_that_it_is_partial(repairs):
    state = State(repairs[0].rename("mix", "blend"))
    with state.lock:
        panel = ComparisonPanel(state, inputs=[Image.new("RGB", (8, 8))] * 2000)
        begun = threading.Event()
        header(panel).observe(lambda change: "so far" in change.new and begun.set(), "html")
    assert begun.wait(60)
    header(panel)._handle_custom_msg({"action": "stop", "fields": {}}, [])
    report = finished(panel)
    assert not report.complete and 0 < report.done < 2000 and state.report is None
    assert f"Stopped after {report.done:,} of 2,000 inputs" in text(header(panel))


def test_layers_lead_to_the_node_its_activations_and_a_coloured_graph(repairs):
    panel = ComparisonPanel(*repairs)
    assert not finished(panel).layers
    layers = panel.show("Where it differs")
    top = layers.children[0]
    assert "starts at AveragePool pool_medium" in text(top)
    click(top, "Colour the graph")
    errors = panel.state.overlay[1]
    assert errors["grey"] == 0 < errors["pool_medium"]

    layers.plot._handle_custom_msg({"trace": 1, "customdata": layers.plot.figure.data[1].customdata[0]}, [])
    activations = panel.show("Activations")
    assert "AveragePool pool_medium" in text(activations)
    before, after, difference = (trace.z for trace in activations.figures[0].data)
    assert before.shape == (112, 112) and difference.any()
    np.testing.assert_allclose(after - before, difference, atol=1e-6)


def test_a_broken_model_alone_shows_activations_as_far_as_it_runs(edges):
    panel = ComparisonPanel(edges)
    panel.state.select("pool_medium")
    assert "float32 1×1×111×111" in text(panel.show("Activations"))
    panel.state.select("mix")
    assert "scales" in text(panel.show("Activations")) and not panel.show("Activations").figures


def test_activations_inside_a_loop_body_are_stacked_over_its_rounds():
    panel = ComparisonPanel(gallery.control_flow())
    panel.state.select("record")
    assert "float32 3×4" in text(panel.show("Activations"))


def test_stop_interrupts_an_activation_run_that_would_never_end():
    endless = parse("""g (float[1] x) => (float[1] y) <bool go = {1}> {
        [loop] y = Loop("", go, x) <body = b (int64 i, bool c, float[1] v) => (bool d, float[1] w) {
            d = Identity(c) w = Neg(v) }> }""")
    panel = ComparisonPanel(endless, timeout=600)
    send(header(panel), "stop")
    panel.state.select("loop")
    activations = panel.show("Activations")
    send(activations, BeautifulSoup(activations.html, "html.parser").find("button", string="Stop")["data-click"])
    assert panel.wait(20), "the run's own limit is 30 seconds"
    assert "Stopped. Run again" in page(activations).get_text(" ")


def test_another_file_can_take_the_before_side(repairs, tmp_path):
    repairs[1].save(tmp_path / "other.onnx")
    panel = ComparisonPanel(repairs[0])
    enter(header(panel), "Other model", str(tmp_path / "other.onnx"))
    assert finished(panel).verdict == "different"
    assert page(header(panel)).find("option", selected=True).get_text() == "other.onnx"
    enter(header(panel), "Other model", str(tmp_path / "missing.onnx"))
    assert "missing.onnx" in panel.state.error and panel.report.verdict == "different"


def test_a_preprocessor_config_is_read(repairs, tmp_path):
    config = tmp_path / "preprocessor_config.json"
    config.write_text(json.dumps({"do_normalize": True, "image_mean": [0.5] * 3, "image_std": [0.25] * 3}))
    panel = ComparisonPanel(*repairs, Image.new("RGB", (9, 9), "white"))
    click(panel.show("Inputs").children[-1], "Read", path=str(config))
    assert [feed["photo"].max() for feed in finished(panel).examples[0].feeds] == pytest.approx([2, 2])


def test_the_view_can_be_changed_and_brings_its_metrics(repairs):
    panel = ComparisonPanel(*repairs)
    assert "PSNR" in text(panel.show("Outputs"))
    enter(panel.show("Outputs"), "View", "mask")
    assert "IoU" in text(panel.show("Outputs"))


def test_an_upload_arrives_in_pieces_and_an_unreadable_photo_is_named(repairs):
    panel = ComparisonPanel(*repairs)
    _, upload, feeding = panel.show("Inputs").children
    red = photo("red")
    upload._handle_custom_msg({"kind": "begin"}, [])
    for name, piece in [("set/red.png", red[:20]), ("set/red.png", red[20:]), ("set/cut.jpg", b"no")]:
        upload._handle_custom_msg({"kind": "piece", "name": name}, [memoryview(piece)])
    upload._handle_custom_msg({"kind": "end"}, [])
    assert [score.name for score in finished(panel).scores] == ["red.png"]
    assert "cut.jpg" in text(feeding)

    upload._handle_custom_msg({"kind": "begin"}, [])
    upload._handle_custom_msg({"kind": "piece", "name": "../outside.png"}, [memoryview(red)])
    assert "cannot be the name" in panel.state.error


def test_an_npz_is_fed_and_a_wrong_one_is_explained(tmp_path):
    a, b = (parse(f"g (float[2] x) => (float[2] y) {{ y = {op} (x) }}") for op in ("Relu", "Abs"))
    np.savez(tmp_path / "good.npz", x=np.float32([-3, 2]))
    np.savez(tmp_path / "bad.npz", z=np.float32([1]))
    panel = ComparisonPanel(a, b)
    source = panel.show("Inputs").children[0]
    click(source, "Use", path=str(tmp_path / "good.npz"))
    assert finished(panel).outputs["y"].max_abs == 3
    click(source, "Use", path=str(tmp_path / "bad.npz"))
    assert panel.report is None and page(header(panel)).find(role="alert")


def test_the_preprocessing_is_shown_and_can_be_changed_for_one_side_or_by_its_numbers(repairs):
    panel = ComparisonPanel(repairs[0], repairs[0].rename("mix", "blend"), Image.new("RGB", (9, 9), "white"))
    feeding = panel.show("Inputs").children[-1]
    assert "0..1: stretched" in text(feeding)
    enter(feeding, "Preprocessing after", "bytes")
    assert [feed["photo"].max() for feed in finished(panel).examples[0].feeds] == [1, 255]
    click(feeding, "Set both", top="1", mean="0.5", std="0.25")
    assert [feed["photo"].max() for feed in finished(panel).examples[0].feeds] == [2, 2]
    click(feeding, "Set both", std="0")
    assert "cannot be 0" in panel.state.error


def test_a_finished_report_is_shown_saved_and_left_in_the_notebook(repairs, tmp_path):
    report = nbmodel.compare(*repairs, layers=True)
    panel = ComparisonPanel(report)
    assert "pool_medium" in text(panel.show("Where it differs").children[0])
    click(header(panel), "Write", path=str(tmp_path / "report.json"))
    assert json.loads((tmp_path / "report.json").read_text())["verdict"] == "different"
    assert "data:image/" in panel._repr_mimebundle_()["text/html"]


def test_the_activations_of_a_quantized_node_are_compared_in_real_units(tmp_path):
    model = nbmodel.load(
        parse("g (float[1, 16, 32] x) => (float[1, 16, 32] y) { [dense] y = MatMul (x, w) }", w=(32, 32))
    )
    quantize_dynamic(model.to_proto(), tmp_path / "int8.onnx")
    panel = ComparisonPanel(model, tmp_path / "int8.onnx")
    click(panel.show("Where it differs").children[-1], "dense")
    activations = panel.show("Activations")
    assert text(activations).count("float32 1×16×32") == 2
    before, _, difference = (trace.z for trace in activations.figures[0].data)
    assert 0 < np.linalg.norm(difference) < 0.05 * np.linalg.norm(before)


def test_one_model_given_twice_is_compared_and_not_shown_alone(repairs):
    settings = runtime.Settings(optimization="none"), runtime.Settings()
    assert finished(ComparisonPanel(repairs[0], repairs[0], settings=settings)).verdict in ("identical", "close")
