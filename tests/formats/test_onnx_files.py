"""Opening and saving ONNX: nothing is lost, and weights are never wrong."""

import contextlib
import errno
import io
import os
import pickle
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper, numpy_helper

import nbmodel
from nbmodel import NbmodelError
from nbmodel.formats.onnx import wire
from nbmodel.formats.onnx.splice import serialized
from nbmodel.graph.limits import MAX_NESTING
from nbmodel.graph.snapshot import stored_tensors
from nbmodel.graph.weights import LARGE, Weights, hold
from tests.samples import parse, run

WIDTH = 1100  # The matrix passes the size below which a file is simply held in memory.
X = np.ones((1, WIDTH), np.float32)


def large(scale=1.0):
    weight = scale * np.random.default_rng(0).normal(size=(WIDTH, WIDTH)).astype(np.float32)
    return parse(f"g (float[1,{WIDTH}] x) => (float[1,{WIDTH}] y) {{ [product] y = MatMul(x, w) }}", w=weight)


def save_external(proto, path, location="weights.data"):
    onnx.save(proto, path, save_as_external_data=True, location=location, size_threshold=0)
    return path


def rich():
    """A model with something in every corner of the format."""
    block = np.arange(600, dtype=np.float32)
    proto = parse(
        """<ir_version: 10, opset_import: ["": 18, "local": 1], doc_string: "about", metadata_props: ["k": "v"]>
        g (float[600] x, bool c) => (float[600] y) <float[600] a> {
            a = local.twice(x)
            y = If(c) <then_branch = t () => (float[600] p) { p = Add(a, inner) },
                       else_branch = e () => (float[600] q) { q = Add(a, listed) }>
        }
        <domain: "local", opset_import: ["": 18], doc_string: "doubles"> twice (v) => (r) { r = Add(v, v) }""",
        raw=block,
    )
    graph = proto.graph
    graph.initializer[0].data_location = onnx.TensorProto.DEFAULT
    graph.initializer.append(helper.make_tensor("listed", onnx.TensorProto.FLOAT, [600], block.tolist()))
    graph.node[1].attribute[0].g.initializer.append(numpy_helper.from_array(block, "inner"))
    graph.node.append(helper.make_node("Constant", [], ["k"], doc_string="d", value=numpy_helper.from_array(block)))
    values, indices = numpy_helper.from_array(block[:2], "sparse"), numpy_helper.from_array(np.array([0, 3]))
    graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [4]))
    graph.quantization_annotation.add(tensor_name="a")
    proto.training_info.add().algorithm.name = "step"
    return proto


@pytest.mark.parametrize("given_as", ["path", "bytes", "proto"])
def test_load_and_save_gives_the_same_bytes(tmp_path, given_as):
    proto = rich()
    onnx.save(proto, tmp_path / "in.onnx")
    source = {"path": tmp_path / "in.onnx", "bytes": proto.SerializeToString(), "proto": proto}[given_as]
    nbmodel.load(source).save(tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx").read_bytes() == proto.SerializeToString()


def test_weights_are_written_into_every_place_that_can_hold_them():
    proto, block = rich(), np.arange(600, dtype=np.float32)
    sparse = helper.make_sparse_tensor(*map(numpy_helper.from_array, (block, np.arange(600)), "vi"), [900])
    proto.graph.sparse_initializer.append(sparse)
    proto.functions[0].node.append(helper.make_node("Constant", [], ["unused"], sparse_value=sparse))
    proto.training_info[0].algorithm.initializer.append(numpy_helper.from_array(-block, "rate"))
    expected, sources = proto.SerializeToString(), {}
    inline = [tensor for tensor in stored_tensors(proto) if len(tensor.raw_data) > LARGE and tensor.name != "raw"]
    for tensor in inline:
        hold(tensor, sources)
    assert len(inline) == 7
    assert b"".join(serialized(proto, inline, Weights(sources))) == expected


def test_the_snapshot_holds_no_large_tensor():
    assert nbmodel.load(rich()).snapshot.to_proto().ByteSize() < 1500


def test_changing_the_proto_afterwards_does_not_change_the_model():
    proto = rich()
    model = nbmodel.load(proto)
    proto.graph.node[0].op_type = "Other"
    assert model.to_proto() == rich()


@pytest.mark.parametrize("external", [False, True])
def test_earlier_steps_survive_saving_over_the_open_file(tmp_path, external):
    path = tmp_path / "m.onnx"
    save_external(large(), path, "m.onnx.data") if external else onnx.save(large(), path)
    opened = nbmodel.load(path)
    nbmodel.load(large(2.0)).save(path)
    opened.rename("product", "p").save(path)
    opened.save(tmp_path / "again.onnx")
    expected = run(large(), {"x": X})["y"]
    for result in (run(path, {"x": X}), run(tmp_path / "again.onnx", {"x": X}), opened.run({"x": X})):
        np.testing.assert_allclose(result["y"], expected, rtol=1e-4, atol=1e-4)


def test_saving_over_the_open_file_leaves_its_data_for_a_backup_to_use(tmp_path):
    path = save_external(large(), tmp_path / "m.onnx", "m.onnx.data")
    (tmp_path / "backup.onnx").write_bytes(path.read_bytes())
    nbmodel.load(path).rename("product", "p").save(path)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["backup.onnx", "m.onnx", "m.onnx.data"]
    np.testing.assert_equal(run(path, {"x": X}), run(tmp_path / "backup.onnx", {"x": X}))


def test_saving_again_leaves_one_data_file(tmp_path):
    model = nbmodel.load(save_external(large(), tmp_path / "m.onnx"))
    for _ in range(3):
        model.save(tmp_path / "out.onnx")
    assert len(list(tmp_path.glob("out.onnx*"))) == 2
    onnx.checker.check_model(tmp_path / "out.onnx", full_check=True)


def test_a_file_changed_from_outside_gives_an_error_not_other_weights(tmp_path):
    path = tmp_path / "m.onnx"
    onnx.save(large(), path)
    model, status = nbmodel.load(path), path.stat()
    onnx.save(large(2.0), tmp_path / "new.onnx")
    os.utime(tmp_path / "new.onnx", ns=(status.st_atime_ns, status.st_mtime_ns))
    (tmp_path / "new.onnx").replace(path)
    for use in (lambda: model.weight("w"), lambda: model.save(tmp_path / "out.onnx"), lambda: model.run({"x": X})):
        with pytest.raises(NbmodelError, match="was changed or removed"):
            use()
    assert sorted(file.name for file in tmp_path.iterdir()) == ["m.onnx"]


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
@pytest.mark.parametrize("at_file", [1, 2])
def test_a_save_that_fails_leaves_the_old_files_as_they_were(tmp_path, monkeypatch, failure, at_file):
    path = save_external(large(), tmp_path / "m.onnx", "m.onnx.data")
    other = nbmodel.load(save_external(large(2.0), tmp_path / "other.onnx"))
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    calls = []

    def fsync(descriptor):
        calls.append(descriptor)
        if len(calls) == at_file:
            raise failure

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises((NbmodelError, KeyboardInterrupt)):
        other.save(path)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor(1) as pool:
        received = pool.submit(pipe.read_bytes)
        nbmodel.load(rich()).save(pipe)
    assert (received.result(), pipe.is_fifo()) == (rich().SerializeToString(), True)


def test_references_to_missing_weights_are_saved_as_they_were(tmp_path):
    path = save_external(large(), tmp_path / "m.onnx")
    (tmp_path / "weights.data").unlink()
    nbmodel.load(path).save(tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx").read_bytes() == path.read_bytes()


def link(target, name):
    try:
        name.symlink_to(target)
    except OSError:
        pytest.skip("links cannot be made here")


@pytest.mark.parametrize("way", ["absolute", "parent", "backslash", "link", "linked folder", "hard link"])
def test_weights_outside_the_folder_are_never_read(tmp_path, way):
    (folder := tmp_path / "model").mkdir()
    proto = onnx.load(save_external(large(), tmp_path / "m.onnx"), load_external_data=False)
    outside = tmp_path / "weights.data"
    places = {"absolute": str(outside), "parent": "../weights.data", "backslash": "..\\weights.data"}
    if way == "link":
        link(outside, folder / "w")
    elif way == "linked folder":
        link(tmp_path, folder / "up")
    elif way == "hard link":
        (folder / "w").hardlink_to(outside)
    location = (places | {"linked folder": "up/weights.data"}).get(way, "w")
    proto.graph.initializer[0].external_data[0].value = location
    (folder / "m.onnx").write_bytes(proto.SerializeToString())
    model = nbmodel.load(folder / "m.onnx")
    assert "outside the model's folder" in model.findings[0].message
    for use in (lambda: model.weight("w"), lambda: model.run({"x": X})):
        with pytest.raises(NbmodelError):
            use()
    model.repair().save(folder / "out.onnx")
    assert sum(file.stat().st_size for file in folder.glob("out.onnx*")) < 1000


def test_a_hugging_face_cache_folder_works(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "abc"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    save_external(large(), blobs / "m.onnx")
    for name, blob in (("m.onnx", "1f"), ("weights.data", "2e")):
        link((blobs / name).rename(blobs / blob), snapshot / name)
    result = nbmodel.load(snapshot / "m.onnx").run({"x": X})
    np.testing.assert_allclose(result["y"], run(large(), {"x": X})["y"], rtol=1e-4, atol=1e-4)


def zipped_checkpoint():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({}))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (rich().SerializeToString()[:3000], "cut short"),
        (rich().SerializeToString()[:2], "cut short"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n", "Git LFS pointer"),
        (b"\xef\xbb\xbf\n<!DOCTYPE html><html><body>404</body></html>", "web page"),
        (zipped_checkpoint(), "PyTorch checkpoint"),
        (pickle.dumps({"weight": 1}, protocol=2), "PyTorch checkpoint"),
        (b"some notes about a model", "not a model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_model_is_named_for_what_it_is(tmp_path, content, words):
    (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(NbmodelError, match=words):
        nbmodel.load(tmp_path / "m.onnx")


def nested(depth):
    proto = parse("g (float[1] x, bool c) => (float[1] y) { y = Identity(x) }")
    graph = proto.graph
    for level in range(depth):
        node = graph.node[0]
        node.op_type, node.input[:] = "If", ["c"]
        for name in ("else_branch", "then_branch"):
            graph = node.attribute.add(name=name, type=onnx.AttributeProto.GRAPH).g
            graph.name = name
            graph.node.add(op_type="Identity", input=["x"], output=[f"{name}{level}"])
            graph.output.add(name=f"{name}{level}")
    return proto


def test_nesting_up_to_the_limit_opens_and_past_it_is_refused():
    assert nbmodel.load(nested(MAX_NESTING)).shapes["y"].shape == (1,)
    for depth in (MAX_NESTING + 1, 200):
        with pytest.raises(NbmodelError, match=f"more than {MAX_NESTING} deep"):
            nbmodel.load(nested(depth))


def test_too_many_nodes_are_refused_before_they_are_parsed(monkeypatch):
    monkeypatch.setattr(wire, "MAX_NODES", 2)
    monkeypatch.setattr(onnx.ModelProto, "FromString", None)
    with pytest.raises(NbmodelError, match="nodes, the limit"):
        nbmodel.load(rich())


SAMPLE = rich().SerializeToString()
STRUCTURE = [
    at for at in range(len(SAMPLE)) if any(byte in b"abcdefghijklmnopqrstuvwxyz" for byte in SAMPLE[at : at + 8])
]


@settings(max_examples=300)
@given(
    st.lists(st.tuples(st.sampled_from(STRUCTURE), st.binary(max_size=2), st.integers(0, 2)), min_size=1, max_size=3)
)
def test_a_mutated_file_gives_the_model_that_protobuf_reads_or_our_own_error(mutations):
    data = bytearray(SAMPLE)
    for at, new, removed in mutations:
        data[at : at + removed] = new
    with contextlib.suppress(NbmodelError):
        model = nbmodel.load(bytes(data))
        assert model.to_proto() == onnx.ModelProto.FromString(bytes(data))
        assert "check-failed" not in [finding.code for finding in model.findings]
        assert len(model.shapes.to_dict()["values"]) == len(model.snapshot.index.values)
