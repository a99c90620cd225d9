import gc
import threading
import weakref

from hypothesis import given, settings
from hypothesis import strategies as st

from nbmodel.widgets.state import UNDONE_KEPT, State
from tests.widgets.broken import pooled


def test_a_result_for_a_replaced_model_is_dropped():
    state, release, results = State(pooled()), threading.Event(), []
    state.background("slow", lambda stop: release.wait(), results.append)
    state.push(state.model.repair())
    release.set()
    assert state.jobs.wait(10)
    assert results == []


def test_of_many_jobs_in_a_lane_only_the_last_counts():
    state, release, results, ran = State(), threading.Event(), [], []
    for number in range(100):
        state.background("lane", lambda stop, n=number: (ran.append(n), release.wait(), n)[-1], results.append)
    release.set()
    assert state.jobs.wait(10)
    assert results == [99]
    assert len(ran) <= 2


def test_a_failed_job_shows_its_error():
    state = State()
    state.perform("Dividing…", lambda: 1 / 0, print)
    assert state.jobs.wait(10)
    assert (state.error, state.notice) == ("ZeroDivisionError: division by zero", "")


def test_a_selection_lasts_as_long_as_its_node():
    state = State(pooled())
    state.select("act", "a")
    state.push(state.model.repair())
    assert (state.selected, state.selected_value) == ("act", "a")
    state.push(state.model.bypass("act"))
    assert state.selected is None


def test_an_undone_repair_stays_at_hand_for_comparing():
    state = State(pooled())
    first, second = (state.model.apply(repair) for repair in state.model.findings[0].repairs[:2])
    state.push(first)
    state.history = state.history.undo()
    state.push(second)
    assert state.undone == (first,)
    state.open(pooled())
    assert state.undone == ()


@settings(max_examples=15)
@given(st.lists(st.sampled_from(["undo", "redo", 1, 2, 3]), max_size=12))
def test_what_is_shown_always_belongs_to_the_current_model(moves):
    state, stale = State(pooled()), []

    def inspect(_):
        if state.findings is not None and state.findings is not state.model.findings:
            stale.append(state.findings)
        if state.shapes is not None and state.shapes["p"].shape != state.model.shapes["p"].shape:
            stale.append(state.shapes)

    state.observe(inspect, ["model", "shapes", "findings"])
    state.start()
    for move in moves:
        if isinstance(move, str):
            state.history = getattr(state.history, move)()
        else:
            state.push(state.model.set_attribute("pool", "strides", [move, move]))
    assert state.jobs.wait(30)
    assert not stale
    assert state.findings is state.model.findings


def test_steps_that_were_undone_and_overwritten_are_freed():
    state, made = State(pooled()), []
    for number in range(30):
        state.push(state.model.rename("act", f"act{number}"))
        made.append(weakref.ref(state.model))
        state.history = state.history.undo()
    gc.collect()
    assert sum(model() is not None for model in made) == UNDONE_KEPT
