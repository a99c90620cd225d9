import pytest

import nbmodel
from nbmodel import NbmodelError
from nbmodel.widgets.graph import GraphView
from nbmodel.widgets.state import State
from tests.samples import parse


@pytest.fixture
def view():
    view = GraphView(nbmodel.gallery.inception_bn())
    assert view.state.jobs.wait(60)
    yield view
    view.close()


def test_shapes_and_findings_fill_in_without_a_new_layout():
    state = State(nbmodel.gallery.edge_detector())
    with state.lock:
        view = GraphView(state)
        first = view.picture
    assert state.jobs.wait(60)
    assert (bool(first.shapes), bool(first.marks)) == (False, False)
    assert "error" in view.picture.marks.values()
    assert view.picture.scene is first.scene


def test_a_selection_in_sight_sends_no_new_picture(view):
    sent = view._picture
    view.state.select("pool_1")
    assert view._picture is sent
    assert view._pointed["id"] == "pool_1"


def test_search_selects_each_match_in_turn_and_opens_its_block(view):
    view.fold()
    assert view.search("op:MaxPool 3c") == ["pool_3c"]
    assert view.picture.visible("pool_3c").id == view.state.selected == "pool_3c"
    matches = view.search("op:MaxPool")
    view.step(-1)
    assert view.state.selected == matches[-1]


def test_an_overlay_is_worked_out_again_for_the_next_step(view):
    view.color("multiply-adds")
    assert view.state.jobs.wait(60)
    assert "?" in view.picture.coloring.notes.values()
    view.state.push(view.state.model.repair())
    assert view.state.jobs.wait(60)
    assert view.picture.coloring.title == "Multiply-adds"
    assert "?" not in view.picture.coloring.notes.values()


def test_a_model_that_cannot_run_says_why_it_has_no_times():
    view = GraphView(parse("g (float[2] x) => (float[2] y) { y = NoSuchOperator(x) }"))
    view.color("time")
    assert view.state.jobs.wait(60)
    assert view._controls["message"].startswith("The graph cannot be coloured by time.")
    assert view._controls["color"]["value"] == "operator"


def test_a_selected_constant_is_drawn_on_its_own():
    view = GraphView(parse("g (float[2] x) => (float[2] y) { [one] c = Constant<value_float=1.0>() y = Add(x, c) }"))
    assert view.picture.visible("one").title == "Add"
    view.state.select("one")
    assert view.picture.visible("one").title == "Constant"


def test_without_a_model_there_is_nothing_to_show():
    with pytest.raises(NbmodelError, match="Pass a model"):
        GraphView(State())
