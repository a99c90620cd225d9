import base64

import nbformat
import pytest
from onnx import helper
from playwright.sync_api import expect

import nbmodel
from tests.browser.graph import Graph

pytestmark = pytest.mark.browser

WORKBENCH = "import nbmodel\nbench = nbmodel.Workbench(nbmodel.gallery.inception_bn())\nbench"
SMALL = "import nbmodel\nnbmodel.Workbench(nbmodel.gallery.edge_detector())"
NOTE_MESSAGES = """() => {
  const { kernel } = jupyterapp.shell.currentWidget.sessionContext.session;
  kernel.anyMessage.connect((_, { direction, msg }) => {
    window.sent ||= direction === "send" && msg.header.msg_type === "comm_msg";
  });
}"""


@pytest.fixture(scope="module")
def notebook(server):
    other = "other = nbmodel.Workbench(nbmodel.gallery.control_flow())\nother"
    yield server.open(WORKBENCH, other, SMALL, run=False)
    server.close_notebooks()


@pytest.fixture
def graph(notebook):
    """The graph of a new workbench, once its findings have come."""
    notebook.run(0)
    graph = Graph(notebook.output(0))
    graph.wait_for_mark("mixed_3c", "error")
    graph.stage.scroll_into_view_if_needed()
    yield graph
    assert not notebook.errors
    assert not notebook.value("bench.state.error")
    notebook.execute("bench.close()")


def is_in_view(graph, id):
    return graph.ask("viewer.camera.sees(scene.centre(item))", id)


def test_a_small_model_opens_with_its_symptom_and_its_causes_in_view(notebook):
    notebook.run(2)
    graph = Graph(notebook.output(2))
    graph.wait_for_mark("scales", "error")
    graph.settle()
    assert all(is_in_view(graph, id) for id in ("scales", "pool_medium", "pool_coarse"))


def test_it_opens_on_the_symptom_and_points_to_the_causes(notebook, graph):
    assert is_in_view(graph, "mixed_3c")
    assert not is_in_view(graph, "pool_1")
    expect(graph.labels.filter(has_text="1×320×13×13")).to_have_count(1)
    notebook.screenshot("graph-opens", graph.root)

    graph.root.get_by_role("button", name="↑ pool_1").click()
    assert is_in_view(graph, "pool_1")
    assert graph.mark("pool_1") == "cause"


def test_search_steps_through_its_matches_and_keys_follow_the_edges(notebook, graph):
    field = graph.root.get_by_role("searchbox")
    field.fill("op:concat 3")
    field.press("Enter")
    notebook.wait_until("bench.selected == 'mixed_3a'")
    graph.root.get_by_title("Next match").click()
    expect(graph.root.locator("output")).to_contain_text("2 of")
    assert notebook.value("bench.selected") == "mixed_3b"
    assert is_in_view(graph, "mixed_3b")

    graph.click("pool_1")
    notebook.page.keyboard.press("ArrowDown")
    notebook.wait_until("bench.selected in bench.model.graph.successors('pool_1')")


def test_blocks_fold_and_open_in_place_and_a_selection_opens_what_hides_it(notebook, graph):
    graph.root.get_by_role("button", name="Fold", exact=True).click()
    graph.wait_for("item < 0", "mixed_3c")
    assert graph.mark("group:mixed_3c") == "error"
    notebook.screenshot("graph-folded", graph.root)

    graph.click("group:mixed_3c")
    top = graph.ask("scene.box(item).y - viewer.camera.y", "group:mixed_3c")
    graph.wait_for_mark("mixed_3c", "error")
    assert graph.ask("scene.box(item).y - viewer.camera.y", "group:mixed_3c") == pytest.approx(top, abs=1)

    notebook.execute("bench.selected = 'pool_4e'")
    graph.wait_for("item >= 0 && item === viewer.selected && viewer.camera.sees(scene.centre(item))", "pool_4e")

    graph.root.get_by_label("Which nodes to show").select_option("neighbours")
    graph.wait_for("item < 0", "pool_1")
    assert "mixed_4e" in graph.ids()


def test_a_difference_an_edit_and_undo_leave_the_view_where_it_was(notebook, graph):
    place = graph.position("mixed_3c")
    notebook.execute("bench.state.diff = bench.model, bench.model.repair().bypass('pool_2')")
    graph.wait_for_mark("pool_3c", "changed")
    assert graph.mark("removed:pool_2") == "removed"
    notebook.screenshot("graph-difference", graph.root)

    notebook.execute("bench.apply('set-attribute', node='pool_3c', name='ceil_mode', value=1)")
    graph.wait_for("item < 0", "removed:pool_2")
    notebook.execute("bench.apply('bypass', node='pool_1')")
    graph.wait_for("item < 0", "pool_1")
    assert graph.position("mixed_3c") == pytest.approx(place, abs=1)

    notebook.execute("bench.undo(); bench.undo()")
    graph.wait_for_mark("pool_1", "cause")
    assert graph.position("mixed_3c") == pytest.approx(place, abs=1)


def test_an_overlay_has_a_legend_and_follows_the_dark_theme(notebook, graph):
    graph.root.get_by_label("What the colours stand for").select_option("parameters")
    expect(graph.root.locator(".nbg-legend")).to_contain_text("Parameters")
    notebook.set_theme("dark")
    expect(graph.labels.filter(has_text="Conv").first).to_have_css("fill", "rgb(238, 241, 245)")
    notebook.screenshot("graph-overlay-dark", graph.root)
    notebook.set_theme("light")


def test_gestures_need_no_kernel(notebook, graph):
    page, zoom = notebook.page, graph.camera()[2]
    page.evaluate(NOTE_MESSAGES)
    x, y = graph.position("mixed_3c")
    page.mouse.move(x, y)
    page.mouse.wheel(0, -100)
    graph.wait_for(f"viewer.camera.zoom > {zoom}")
    page.mouse.down()
    page.mouse.move(x + 60, y - 40, steps=3)
    page.mouse.up()
    assert graph.position("mixed_3c") == pytest.approx([x + 60, y - 40], abs=1)

    graph.root.get_by_role("button", name="Fit").click()
    graph.settle()
    assert graph.ask("scene.within(viewer.camera.area).length") == len(graph.ids())
    expect(graph.labels).to_have_count(0)
    assert not page.evaluate("window.sent")


def test_two_workbenches_keep_apart_and_are_there_after_a_reload_and_in_the_saved_file(notebook, graph):
    notebook.run(1)
    Graph(notebook.output(1)).click("choose")
    notebook.wait_until("other.selected == 'choose'")
    assert notebook.value("bench.selected") is None

    notebook.reload()
    assert "choose" in Graph(notebook.output(1)).ids()
    assert Graph(notebook.output(0)).mark("mixed_3c") == "error"
    expect(notebook.output(0).locator("img[width='721']")).to_be_hidden()

    still = nbformat.read(notebook.path, 4).cells[0].outputs[1]
    assert base64.b64decode(still.data["image/png"]).startswith(b"\x89PNG")
    assert notebook.path.stat().st_size < 400_000


def test_an_exported_page_works_by_itself(browser, tmp_path):
    nbmodel.gallery.inception_bn().export(tmp_path / "graph.html")
    page = browser.new_page()
    requests = []
    page.on("request", lambda request: requests.append(request.url.partition(":")[0]))
    page.goto((tmp_path / "graph.html").as_uri())
    graph = Graph(page)
    assert graph.mark("mixed_3c") == "error"

    page.get_by_role("button", name="Fold", exact=True).click()
    graph.wait_for("item < 0", "mixed_3c")
    graph.click("group:mixed_3c")
    graph.wait_for_mark("mixed_3c", "error")

    page.get_by_role("searchbox").fill("pool_4e")
    graph.wait_for("item === viewer.selected && viewer.camera.sees(scene.centre(item))", "pool_4e")
    assert set(requests) <= {"file", "blob"}
    page.close()


def test_names_stay_text_in_the_browser(browser, tmp_path):
    name = "<b>x</b>&lt;"
    values = [helper.make_tensor_value_info(name, 1, [2])]
    nbmodel.load(helper.make_model(helper.make_graph([], name, values, values))).export(tmp_path / "graph.html")
    page = browser.new_page()
    page.goto((tmp_path / "graph.html").as_uri())
    graph = Graph(page)
    assert graph.labels.all_text_contents().count(name) == 2
    page.mouse.move(*graph.position(f"input:{name}"))
    expect(page.locator(".nbg-tip")).to_contain_text(name)
    assert (page.title(), page.locator("b").count()) == (name, 0)
    page.close()


def test_nested_control_flow_opens_at_its_whole_width_and_can_fill_the_screen(lab):
    notebook = lab.open("import nbmodel\nnbmodel.Workbench(nbmodel.gallery.control_flow())")
    graph = Graph(notebook.page)
    graph.settle()
    assert graph.ask("viewer.camera.x <= 0 && viewer.camera.x + viewer.camera.area.w >= scene.size[0]")
    height = graph.ask("viewer.camera.height")
    graph.root.get_by_role("button", name="Full screen").click()
    graph.wait_for(f"viewer.camera.height > {height}")
    graph.root.get_by_role("button", name="Full screen").click()
    graph.wait_for(f"viewer.camera.height === {height}")


def test_a_narrower_window_keeps_the_nodes_in_sight(lab):
    notebook = lab.open("import nbmodel\nnbmodel.Workbench(nbmodel.gallery.inception_bn())")
    graph = Graph(notebook.page)
    graph.click("conv_1")
    width = graph.ask("viewer.camera.width")
    notebook.page.evaluate("jupyterapp.shell.expandLeft()")
    graph.wait_for(f"viewer.camera.width < {width}")
    assert graph.ask("viewer.camera.sees(scene.box(item))", "conv_1")
