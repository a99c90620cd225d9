import os
import subprocess
import sys
import threading
import time
from concurrent.futures import Executor, ThreadPoolExecutor

import numpy as np
import onnx
import psutil
import pytest
from onnx import TensorProto

import nbmodel
from nbmodel.formats import read
from nbmodel.graph import WeightsError
from nbmodel.runtime import checker_error, close_workers, compare, load_error, process, run
from nbmodel.runtime.spawn import prestart
from tests.samples import parse, snapshot

ENDLESS = """g (float[1,4] x) => (y) <bool yes = {1}> {
    r = Relu(x)
    [spin] y = Loop<body = b (int64 i, bool go, float[1,4] v) => (bool again, float[1,4] w) {
        again = Identity(go) w = Neg(v)
    }>(, yes, r)
}"""
PLAIN = "g (float[1,4] x) => (y) { r = Relu(x) y = Mul(r, k) }"
SAMPLES = [{"x": np.full((1, 4), at, np.float32)} for at in range(40)]


def plain(factor=1):
    return snapshot(PLAIN, k=np.float32(factor))


def workers(parent=None):
    children = psutil.Process(parent).children(recursive=True)
    return [child for child in children if child.status() != "zombie" and "runtime.worker" in " ".join(child.cmdline())]


def test_an_endless_loop_ends_in_a_message():
    report = compare(snapshot(ENDLESS), plain(), timeout=0.5)
    assert (report.verdict, report.failures[0].node) == ("restored", "spin")
    assert "did not finish in 0.5 seconds" in report.reason
    assert [layer.name for layer in report.layers] == ["r"]


def test_stop_ends_an_endless_loop_and_spares_another_comparison():
    stop = threading.Event()
    with ThreadPoolExecutor(1) as threads:
        stuck = threads.submit(compare, snapshot(ENDLESS), plain(), stop=stop)
        time.sleep(0.5)
        other = compare(plain(), plain(2), SAMPLES, progress=lambda _: stop.set())
        assert not stuck.result(timeout=3).complete
    assert (other.complete, other.done, other.notes) == (True, 40, ())


@pytest.mark.parametrize(
    ("text", "broken", "sound", "feed"),
    [
        (
            "g (int64[1] x) => (y) {{ a = Identity(x) [fault] b = Div(a, k) y = Abs(b) k = Constant<value_int={}>() }}",
            -1,
            2,
            {"x": [np.iinfo(np.int64).min]},
        ),
        (
            "g (float[1,16,4,4] x) => (y) {{ a = Conv(x, w) [fault] y = AveragePool<kernel_shape=[{0},{0}]>(a) }}",
            5,
            4,
            None,
        ),
    ],
    ids=["in any run", "only when optimized"],
)
def test_a_crash_is_traced_to_its_node(text, broken, sound, feed):
    report = compare(*(snapshot(text.format(number), w=(16, 16, 1, 1)) for number in (broken, sound)), feed)
    if "crashed" not in report.reason:
        pytest.skip("this onnxruntime does not crash on it, on this processor")
    assert (report.verdict, report.failures[0].node, report.layers[0].name) == ("restored", "fault", "a")


@pytest.mark.parametrize("layers", [False, True])
def test_a_killed_worker_is_reported_and_replaced(layers):
    def kill_once(partial):
        if partial.done == 1:
            for worker in workers():
                worker.kill()

    close_workers()
    report = compare(plain(), plain(2), SAMPLES, layers=layers, progress=kill_once)
    whole = compare(plain(), plain(2), SAMPLES, layers=layers)
    assert "was killed" in report.notes[0]
    assert report.to_dict() | {"notes": []} == whole.to_dict()


def test_no_worker_or_file_outlives_a_killed_kernel(tmp_path):
    onnx.save(parse(ENDLESS), tmp_path / "endless.onnx")
    (scratch := tmp_path / "scratch").mkdir()
    code = f"import nbmodel; nbmodel.load({str(tmp_path / 'endless.onnx')!r}).run()"
    kernel = subprocess.Popen([sys.executable, "-c", code], env=os.environ | {"TMPDIR": str(scratch)})
    try:
        deadline = time.monotonic() + 25
        while not ((found := workers(kernel.pid)) and found[0].cpu_times().user > 0.6) and time.monotonic() < deadline:
            time.sleep(0.05)
    finally:
        kernel.kill()
        kernel.wait()
    _, alive = psutil.wait_procs(found, timeout=3)
    assert found
    assert [worker for worker in alive if worker.status() != "zombie"] == []
    assert list(scratch.iterdir()) == []


def test_the_unchanged_side_stays_loaded(monkeypatch):
    close_workers()
    a, loads = plain(), []
    compare(a, plain(2))
    ask = process.Worker.ask

    def counting(worker, name, *arguments, **options):
        loads.extend(arguments[0] if name == "load" else [])
        return ask(worker, name, *arguments, **options)

    monkeypatch.setattr(process.Worker, "ask", counting)
    assert compare(a, plain(3)).outputs["y"].relative == pytest.approx(2)
    assert len(loads) == 1


def test_a_worker_that_is_started_early_is_the_one_that_answers():
    close_workers()
    prestart(with_checker=True)
    early = workers()
    assert load_error(plain()) is None
    assert workers() == early != []


def large(path, value):
    """Saves a model whose weights stay in the file."""
    onnx.save(
        parse("g (float[1,1200] x) => (y) { y = MatMul(x, w) }", w=np.full((1200, 1200), value, np.float32)), path
    )
    return path


ONES = {"x": np.ones((1, 1200))}


def test_a_file_changed_from_outside_never_gives_its_weights(tmp_path):
    graph = read(large(tmp_path / "m.onnx", 1))
    assert run(graph, ONES)["y"][0, 0] == 1200
    large(tmp_path / "m.onnx", 2)
    with pytest.raises(WeightsError, match="was changed"):
        run(graph, ONES)


def test_a_model_still_runs_after_a_save_over_its_file(tmp_path):
    old = nbmodel.load(large(tmp_path / "m.onnx", 1))
    old.run(ONES)
    nbmodel.load(large(tmp_path / "n.onnx", 2)).save(tmp_path / "m.onnx")
    assert nbmodel.compare(old, tmp_path / "m.onnx", ONES, layers=True).outputs["y"].max_abs == 1200


def test_large_weights_in_constants_and_bodies_run():
    proto = parse(
        """g (float[1,600] x, bool c) => (y) {
            k = Constant<value = float {0}>() a = Add(x, k)
            y = If<then_branch = t () => (float[1,600] p) { p = Add(a, w) },
                   else_branch = e () => (float[1,600] q) { q = Neg(a) }>(c)
        }"""
    )
    proto.graph.node[0].attribute[0].t.CopyFrom(onnx.numpy_helper.from_array(np.full(600, 2, np.float32)))
    proto.graph.node[2].attribute[0].g.initializer.append(
        onnx.numpy_helper.from_array(np.full(600, 3, np.float32), "w")
    )
    feed = {"x": np.zeros((1, 600)), "c": True}
    assert run(read(proto), feed)["y"][0, -1] == run(read(proto), feed, ["y"])["y"][0, -1] == 5


def test_a_model_over_2_gb_compares(tmp_path):
    rows = 600_000
    proto = parse("g (int64[3] ids) => (y) { e = Gather(table, ids) y = Mul(e, k) }", k=np.float32(1))
    table = proto.graph.initializer.add(name="table", data_type=TensorProto.FLOAT, dims=[rows, 1024])
    table.data_location = TensorProto.EXTERNAL
    table.external_data.add(key="location", value="table.bin")
    with (tmp_path / "table.bin").open("wb") as file:
        file.seek((rows - 1) * 4096)
        file.write(np.full(1024, 7, np.float32).tobytes())
    (tmp_path / "a.onnx").write_bytes(proto.SerializeToString())
    proto.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.float32(2), "k"))
    (tmp_path / "b.onnx").write_bytes(proto.SerializeToString())
    report = nbmodel.compare(tmp_path / "a.onnx", tmp_path / "b.onnx", {"ids": [0, 1, rows - 1]}, layers=True)
    close_workers()
    assert (report.outputs["y"].max_abs, report.first_divergence) == (7, "y")


def test_the_checker_and_the_runtime_have_their_say(tmp_path):
    broken = snapshot("g (float[4] x) => (float[4] y) { [odd] y = Add(x, k) }", k=np.int64(1))
    assert "odd" in load_error(broken)
    assert "odd" in checker_error(broken)
    sound = parse("g (float[1,1200] x) => (float[1,9] y) { y = MatMul(x, w) }", w=(1200, 9))
    assert (load_error(read(sound)), checker_error(read(sound))) == (None, None)


def test_an_executor_that_is_shut_down_loses_nothing():
    with ThreadPoolExecutor(1) as executor:
        pass
    report = compare(plain(), plain(2), SAMPLES, executor=executor)
    assert report.scores == compare(plain(), plain(2), SAMPLES).scores
    assert "run here instead" in report.notes[0]


def test_a_dask_cluster_that_loses_a_worker_gives_the_serial_report(tmp_path):
    distributed = pytest.importorskip("dask.distributed")
    a, b = (read(large(tmp_path / f"{value}.onnx", value)) for value in (1, 2))
    samples = [{"x": np.full((1, 1200), at, np.float32)} for at in range(100)]
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "local_directory": str(tmp_path)}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        victims = list(client.run(os.getpid).values())[:1]

        class KillingMidway(Executor):
            submitted = 0

            def submit(self, *task):
                self.submitted += 1
                if self.submitted == 20:
                    psutil.Process(victims.pop()).kill()
                return client.get_executor(pure=False).submit(*task)

        report = compare(a, b, samples, layers=True, executor=KillingMidway())
    assert victims == []
    assert report.to_dict() == compare(a, b, samples, layers=True).to_dict()
