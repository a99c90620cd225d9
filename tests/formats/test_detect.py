import subprocess
import sys

import onnx
import pytest

import nbmodel
from nbmodel import NbmodelError
from tests.formats.foreign_models import write_samples
from tests.samples import parse

FORMATS = ["mxnet", "tfjs", "nnvm"]
RELU = parse("g (float[2] x) => (float[2] y) { y = Relu(x) }")


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")])
def test_text_reads_the_same_however_it_was_saved(format, encoding, newline, tmp_path):
    path, sizes = write_samples(tmp_path)[format]
    expected = nbmodel.load(path, sizes).to_proto()
    path.write_text(f"\n  {path.read_text()}\n\n", encoding, newline=newline)
    assert nbmodel.load(path.parent, sizes).to_proto() == expected


@pytest.mark.parametrize("format", FORMATS)
def test_the_format_is_told_by_content_not_by_name(format, tmp_path):
    path, sizes = write_samples(tmp_path)[format]
    expected = [node.op for node in nbmodel.load(path, sizes).snapshot.main.nodes]
    assert [
        node.op for node in nbmodel.load(path.rename(path.with_name("a.onnx")), sizes).snapshot.main.nodes
    ] == expected


def test_a_folder_stands_for_its_one_model(tmp_path):
    (tmp_path / "config.json").write_text('{"format": "none", "labels": []}')
    with pytest.raises(NbmodelError, match="holds no ONNX"):
        nbmodel.load(tmp_path)
    onnx.save(RELU, tmp_path / "a.onnx")
    assert nbmodel.load(tmp_path).name == "a.onnx"
    onnx.save(RELU, tmp_path / "b.onnx")
    with pytest.raises(NbmodelError, match=r"`a\.onnx` and `b\.onnx`"):
        nbmodel.load(tmp_path)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "is empty"),
        (b"<!DOCTYPE html>", "web page"),
        (b'{"error": "Not found"}', "is JSON, but not a model"),
        (b'{"nodes": [\n  {"op": null,}]}', "line 2, column 1[45]"),
        (b'{"nodes": [\n', "line 2, column 1: the JSON is cut short"),
        (b'{"nodes":\n "\xff"}', "line 2, column 3: the text is not UTF-8"),
        (b'{"a":' * 100_000, "nesting"),
    ],
    ids=range(7),
)
def test_what_is_no_model_says_what_it_is(data, words):
    with pytest.raises(NbmodelError, match=words):
        nbmodel.load(data)


def test_opening_onnx_loads_no_importer(tmp_path):
    onnx.save(RELU, tmp_path / "a.onnx")
    program = "import sys, nbmodel; nbmodel.load(sys.argv[1]).findings; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True).split()
    assert not {"lark", "nbmodel.formats.builder"} & set(loaded)
