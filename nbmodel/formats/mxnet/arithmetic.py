"""MXNet's element-wise operators, reductions and products."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from nbmodel.formats import idioms
from nbmodel.formats.builder import Operand, Rule, Rules
from nbmodel.formats.foreign import Foreign, UnsupportedError
from nbmodel.formats.idioms import cast, elementwise, number, plain, swapped
from nbmodel.formats.variables import VariableBuilder as Builder

RULES = Rules()
Binary = Callable[[Builder, Operand, Operand, np.dtype], str]

_SAME_NAME = ("abs", "ceil", "cos", "cosh", "erf", "exp", "floor", "log", "reciprocal", "relu", "sigmoid", "sign")
RULES.update({op: plain(op.title()) for op in (*_SAME_NAME, "sin", "sinh", "softsign", "sqrt", "tan", "tanh")})
RULES.update({f"arc{op}": plain(f"A{op}") for op in ("cos", "cosh", "sin", "sinh", "tan", "tanh")})
RULES.update({op: elementwise(op) for op in idioms.ELEMENTWISE}, negative=plain("Neg"))
RULES.update(zeros_like=idioms.full_like(0), ones_like=idioms.full_like(1))
RULES.on("identity", "_copy", "BlockGrad", "stop_gradient", "_CrossDeviceCopy")(lambda b, n: n.x)


def _op(op: str) -> Binary:
    return lambda b, x, y, dtype: b.op(op, x, y)


def _test(op: str) -> Binary:
    """MXNet's truth values are 0 and 1, in the type of the operands."""
    return lambda b, x, y, dtype: cast(b, b.op(op, x, y), dtype)


def _logical(op: str) -> Binary:
    return lambda b, x, y, dtype: _test(op)(b, cast(b, x, bool), cast(b, y, bool), dtype)


BINARY: dict[str, Binary] = {
    "plus": _op("Add"),
    "minus": _op("Sub"),
    "mul": _op("Mul"),
    "div": _op("Div"),
    "mod": idioms.floor_mod,
    "power": _op("Pow"),
    "maximum": _op("Max"),
    "minimum": _op("Min"),
    "equal": _test("Equal"),
    "not_equal": lambda b, x, y, dtype: cast(b, b.op("Not", b.op("Equal", x, y)), dtype),
    "greater": _test("Greater"),
    "greater_equal": _test("GreaterOrEqual"),
    "lesser": _test("Less"),
    "lesser_equal": _test("LessOrEqual"),
    "logical_and": _logical("And"),
    "logical_or": _logical("Or"),
    "logical_xor": _logical("Xor"),
}


def alike(binary: Binary) -> Rule:
    """The rule for two operands of one shape."""

    def rule(b: Builder, n: Foreign) -> str:
        x, y = n.inputs
        for one, other in ((x, y), (y, x)):
            if b.is_open(one) and not b.is_open(other) and (shape := b.known_shape(other)) is not None:
                b.suggest(one, shape, other)
        return binary(b, x, y, b.dtype(x))

    return rule


def broadcast(binary: Binary) -> Rule:
    def rule(b: Builder, n: Foreign) -> str:
        x, y = n.inputs
        for one, other in ((y, x), (x, y)):
            if b.is_open(one) and b.seems_learned(one) and not b.is_open(other):
                # A bias or a scale has one value for each place on the axis that it lines up with.
                rank = len(b.views[one][1]) if one in b.views else 1
                b.suggest(one, [b.known_size(other, axis) for axis in range(-rank, 0)], other)
        return binary(b, x, y, b.dtype(x))

    return rule


def with_scalar(binary: Binary, reverse: bool = False) -> Rule:
    def rule(b: Builder, n: Foreign) -> str:
        n.ignore("is_int")
        scalar = number(b, n.x, n.get("scalar"))
        # Before version 0.9, a flag stood for the reversed operators.
        x, y = (scalar, n.x) if n.get("scalar_on_left", reverse) else (n.x, scalar)
        return binary(b, x, y, scalar.dtype)

    return rule


for _name, _binary in BINARY.items():
    RULES[f"_{_name}"] = alike(_binary)
    RULES[f"broadcast_{_name}"] = broadcast(_binary)
    RULES[f"_{_name}_scalar"] = with_scalar(_binary)
for _name in ("plus", "minus", "mul", "div", "power", "maximum", "minimum"):
    RULES[f"_{_name.title()}"], RULES[f"_{_name.title()}Scalar"] = RULES[f"_{_name}"], RULES[f"_{_name}_scalar"]
for _name in ("minus", "div", "power", "mod"):
    RULES.on(f"_r{_name}_scalar", f"_R{_name.title()}Scalar")(with_scalar(BINARY[_name], reverse=True))
for _alias, _name in {"add": "plus", "sub": "minus", "mul": "mul", "div": "div"}.items():
    RULES.on(f"elemwise_{_alias}", f"_{_alias}")(RULES[f"_{_name}"])
    RULES[f"broadcast_{_alias}"] = RULES[f"broadcast_{_name}"]


@RULES.on("add_n", "ElementWiseSum")
def add_n(b: Builder, n: Foreign) -> str:
    n.ignore("num_args")
    return idioms.summed(b, n.inputs)


@RULES.on("clip")
def clip(b: Builder, n: Foreign) -> str:
    return b.op("Clip", n.x, number(b, n.x, n.get("a_min")), number(b, n.x, n.get("a_max")))


@RULES.on("round")
def round_(b: Builder, n: Foreign) -> str:
    # Halves go away from zero, and in ONNX's Round to the even neighbour.
    return b.op("Mul", b.op("Floor", b.op("Add", b.op("Abs", n.x), number(b, n.x, 0.5))), b.op("Sign", n.x))


@RULES.on("logical_not")
def logical_not(b: Builder, n: Foreign) -> str:
    return BINARY["equal"](b, n.x, number(b, n.x, 0), b.dtype(n.x))


@RULES.on("_contrib_div_sqrt_dim")
def div_sqrt_dim(b: Builder, n: Foreign) -> str:
    return b.op("Div", n.x, b.op("Sqrt", cast(b, idioms.size(b, n.x, -1), b.dtype(n.x))))


@RULES.on("where")
def where(b: Builder, n: Foreign) -> str:
    condition, x, y = n.inputs
    rows = list(range(1, b.rank(x))) if b.rank(condition) == 1 else []
    return b.op("Where", cast(b, b.op("Unsqueeze", condition, rows) if rows else condition, bool), x, y)


def _reduction(op: str) -> Rule:
    def rule(b: Builder, n: Foreign) -> str:
        axes, keep = n.ints("axis", ()), bool(n.get("keepdims", False))
        if n.get("exclude", False) and axes:
            rank = b.rank(n.x)
            axes = sorted(set(range(rank)) - {axis % rank for axis in axes})
            if not axes:
                return n.x
        return _at_least_a_vector(b, n, b.op(op, n.x, *([axes] if axes else []), keepdims=int(keep)), axes, keep)

    return rule


def _at_least_a_vector(b: Builder, n: Foreign, result: str, axes: list[int], keep: bool) -> str:
    """MXNet has no scalars."""
    everything = not axes or len(axes) == len(b.known_shape(n.x) or ())
    return b.op("Reshape", result, [1]) if everything and not keep else result


RULES.update({op: _reduction(f"Reduce{op.title()}") for op in ("sum", "mean", "max", "min", "prod")})
RULES.update({f"{op}_axis": RULES[op] for op in ("sum", "max", "min")})


@RULES.on("norm")
def norm(b: Builder, n: Foreign) -> str | Sequence[str]:
    n.require(out_dtype=None)
    return _reduction(n.choice("ord", {1: "ReduceL1", 2: "ReduceL2"}, 2))(b, n)


@RULES.on("argmax", "argmin")
def arg_extreme(b: Builder, n: Foreign) -> str:
    return cast(b, extreme_position(b, n), b.dtype(n.x))


def extreme_position(b: Builder, n: Foreign) -> str:
    op, axes, keep = "ArgMax" if n.op == "argmax" else "ArgMin", n.ints("axis", ()), bool(n.get("keepdims", False))
    if not axes:
        return b.op("Reshape", b.op(op, b.op("Reshape", n.x, [-1])), [1] * (b.rank(n.x) if keep else 1))
    (axis,) = axes
    return _at_least_a_vector(b, n, b.op(op, n.x, axis=axis, keepdims=int(keep)), axes, keep)


@RULES.on("topk", "sort", "argsort")
def topk(b: Builder, n: Foreign) -> list[str]:
    if n.attrs.get("axis", -1) is None:
        raise UnsupportedError("it sorts along no axis, which is not translated")
    axis, k = n.get("axis", -1), n.get("k", int(n.op == "topk"))
    descending = not n.get("is_ascend", n.op != "topk")
    amount = [k] if k > 0 else idioms.size(b, n.x, axis)
    values, positions = b.op_many("TopK", 2, n.x, amount, axis=axis, largest=int(descending))
    wanted = n.choice("ret_typ", {"value": "v", "indices": "i", "both": "vi"}, "value" if n.op == "sort" else "indices")
    dtype = n.get("dtype", "float32")
    return [values if kind == "v" else cast(b, positions, dtype) for kind in wanted]


@RULES.on("batch_dot", "_linalg_gemm2", "linalg_gemm2", "dot")
def product(b: Builder, n: Foreign) -> str:
    n.ignore("forward_stype")
    n.require(axis=-2)
    if n.op == "dot" and (b.rank(n.inputs[1]) != 2 or (n.get("transpose_a", False) and b.rank(n.x) != 2)):
        raise UnsupportedError("only a product with a matrix is translated")
    x, y = (
        swapped(b, name, -1, -2, b.rank(name)) if n.get(flag, False) else name
        for name, flag in zip(n.inputs, ("transpose_a", "transpose_b"), strict=True)
    )
    result, alpha = b.op("MatMul", x, y), n.get("alpha", 1)
    return result if alpha == 1 else b.op("Mul", result, number(b, n.x, alpha))
