"""Operators by what they do."""

from __future__ import annotations

from functools import lru_cache

from nbmodel.figures import theme

COLORS = {
    "layer": theme.ACCENT,
    "activation": theme.GREEN,
    "normalization": "#a06cd5",
    "pooling": "#2fb0cc",
    "arithmetic": "#9a9a35",
    "layout": theme.GREY,
    "control flow": "#cc79a7",
    "other": "#8d6e63",
}
# Parts of names, so that fused and quantized variants fall in with their originals.
_PARTS = {
    "other": "Random",
    "normalization": "Norm LRN",
    "layer": "Conv MatMul Gemm Einsum LSTM GRU RNN Attention",
    "pooling": "Pool Reduce ArgM TopK RoiAlign",
    "activation": "elu Elu Sigmoid Tanh Softmax Softplus Softsign Swish Mish Hardmax",
    "layout": "Gather Scatter Sequence Cast uantize Constant Optional ToSpace ToDepth",
}
_NAMES = {
    "control flow": "If Loop Scan SequenceMap",
    "activation": "Clip Erf Dropout Shrink",
    "arithmetic": "Add Sub Mul Div Pow Sqrt Exp Log Neg Abs Sum Mean Min Max Mod Reciprocal Floor Ceil Round Sign Sin "
    "Cos Tan Asin Acos Atan Sinh Cosh CumSum Where Equal Less Greater LessOrEqual GreaterOrEqual And Or Xor Not IsNaN "
    "IsInf BitShift QLinearAdd QLinearMul DFT STFT",
    "layout": "Reshape Transpose Concat Split Slice Squeeze Unsqueeze Flatten Expand Tile Pad Identity Shape Size "
    "Range Resize Upsample NonZero OneHot Trilu Compress",
}


@lru_cache(maxsize=1024)
def family(op: str) -> str:
    exact = (name for name, ops in _NAMES.items() if op in ops.split())
    similar = (name for name, parts in _PARTS.items() if any(part in op for part in parts.split()))
    return next(exact, None) or next(similar, "other")
