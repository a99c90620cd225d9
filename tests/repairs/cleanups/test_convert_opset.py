import numpy as np
import pytest

import nbmodel
from nbmodel.graph import NbmodelError
from nbmodel.repairs.cleanups import convert_opset
from tests.repairs.cleanups.checking import applied
from tests.samples import parse

OLD = """g (float[n,2,4,6] x)
    => (float[?,?,?,?] a, float[?,?,?,?] b, float[?,?,?,?] c, float[?,?,?,?] d, float[?,?,?,?] e) {
    [conv] v = Conv(x, w) [clip] k = Clip<min=-1.0, max=2.0>(v) p = Pad<pads=[0,0,1,0,0,0,0,2], value=1.5>(k)
    s = Slice<starts=[1], ends=[5], axes=[3]>(p) m = ReduceMean<axes=[1], keepdims=0>(s) a = Unsqueeze<axes=[0]>(m)
    b = Softmax(x) c = Upsample<mode="linear">(x, scales) d = Upsample(x, uneven) e = Hardmax<axis=2>(x) }"""
WEIGHTS = {"w": (64, 2, 3, 3), "scales": np.float32([1, 1, 2, 2]), "uneven": np.float32([1, 1, 3, 1.5])}


@pytest.fixture
def converter(monkeypatch):
    """Send every conversion through onnx's converter, as when a restamp will not do."""

    def refuse(graph, version):
        raise NbmodelError("No restamp.")

    monkeypatch.setattr(convert_opset, "restamped", refuse)


@pytest.mark.parametrize(("version", "is_restamped"), [(10, True), (11, True), (13, True), (21, True), (13, False)])
def test_an_old_model_converts_up_and_keeps_its_nodes(version, is_restamped, request):
    if not is_restamped:
        request.getfixturevalue("converter")
    model = applied(parse(OLD, opset=9, ir=4, **WEIGHTS), "convert-opset", version=version)
    assert model.snapshot.opset == version
    assert [model.snapshot.node(id).op for id in ("conv", "clip")] == ["Conv", "Clip"]


def test_a_model_converts_down():
    text = """g (float[n,2,4] x) => (float[n,4] y, float[n,2,4] z) {
        m = ReduceMean(x, axes) y = Squeeze(m, axes) z = Softmax<axis=1>(x) }"""
    assert applied(parse(text, axes=[1]), "convert-opset", version=12).snapshot.opset == 12


def test_bodies_functions_and_metadata_come_along():
    text = """<ir_version: 8, opset_import: ["": 12, "f": 1], metadata_props: ["k": "v"]>
    g (float[3] x, bool c) => (float[1,3] y) {
        y = If(c) <then_branch = t () => (float[1,3] u) { u = f.Lift<slope=0.5>(x) },
                   else_branch = e () => (float[1,3] v) { v = Unsqueeze<axes=[0]>(x) }> }
    <domain: "f", opset_import: ["": 12]> Lift <slope> (p) => (r) {
        q = LeakyRelu<alpha: float = @slope>(p) r = Unsqueeze<axes=[0]>(q) }"""
    assert applied(parse(text), "convert-opset", version=18).snapshot.metadata == {"k": "v"}


@pytest.mark.parametrize(
    ("node", "opset", "version", "message"),
    [
        ("Trilu(x)", 14, 13, "Opset 13 has no Trilu"),
        ("Relu(x)", 14, 1000, "from 1 to"),
        ("ReduceMean(x, axes)", 18, 17, "cannot be converted"),
        ("Relu(axes)", 14, 13, "cannot be converted"),
    ],
)
def test_what_cannot_be_converted_is_refused(node, opset, version, message):
    model = nbmodel.load(parse(f"g (float[n,n] x, int64[1] axes) => (y) {{ y = {node} }}", opset=opset))
    with pytest.raises(NbmodelError, match=message):
        model.apply("convert-opset", version=version)


def test_a_converter_that_aborts_leaves_a_message(converter, monkeypatch, tmp_path):
    (tmp_path / "converter_process.py").write_text("import os; os.abort()")
    monkeypatch.setattr(convert_opset, "__file__", str(tmp_path / "convert_opset.py"))
    with pytest.raises(NbmodelError, match="converter crashed"):
        convert_opset.convert(nbmodel.load(parse(OLD, opset=9, ir=4, **WEIGHTS)).snapshot, 13)
