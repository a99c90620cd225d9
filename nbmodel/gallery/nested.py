"""A model with control flow three scopes deep."""

from __future__ import annotations

import onnx.parser

from nbmodel.formats import read
from nbmodel.model import Model

_TEXT = """
<ir_version: 8, opset_import: ["": 17], producer_name: "nbmodel">
control_flow (float[6, 4] signal, float[4] start) => (float[4] state, float[3, 4] trace, float[4] peak)
<int64 rounds = {3}, bool always = {1}, float limit = {1.0}, float[4] decay = {0.9, 0.7, 0.5, 0.3}>
{
    [centre] mean = ReduceMean <axes = [0], keepdims = 0> (signal)
    [subtract] centred = Sub (signal, mean)
    [magnitude] size = Abs (signal)
    [find_peak] peak = ReduceMax <axes = [0], keepdims = 0> (size)
    [make_gain] gain = Sigmoid (start)
    [refine] state, trace = Loop (rounds, always, start) <
        body = round (int64 step, bool going, float[4] before) => (bool go_on, float[4] after, float[4] seen) {
            [keep_going] go_on = Identity (going)
            [measure] energy = ReduceL2 <keepdims = 0> (before)
            [compare] loud = Greater (energy, limit)
            [choose] after = If (loud) <
                then_branch = damp () => (float[4] damped) {
                    [scale_down] scaled = Div (before, energy)
                    [apply_gain] damped = Mul (scaled, gain)
                },
                else_branch = listen () => (float[4] filtered) {
                    [filter] filtered = Scan (before, centred) <
                        num_scan_inputs = 1,
                        body = sample (float[4] memory, float[4] row) => (float[4] next) {
                            [forget] kept = Mul (memory, decay)
                            [weigh] fresh = Mul (row, gain)
                            [remember] next = Add (kept, fresh)
                        }
                    >
                }
            >
            [record] seen = Add (after, mean)
        }
    >
}
"""


def control_flow() -> Model:
    """A healthy model: a Loop around an If, one branch of which holds a Scan. Each body reads outer values."""
    return Model(read(onnx.parser.parse_model(_TEXT)))
