"""The checks that run on every model: each function in this package, or in a notebook, that is marked `@check`."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Iterable
from functools import cache

from nbmodel.graph import Graph, Problem

Check = Callable[[Graph], Iterable[Problem]]
_checks: dict[str, Check] = {}


def check(function: Check) -> Check:
    """Register a function from a graph to its problems. Defining it again, as in a rerun cell, replaces it."""
    _checks[f"{function.__module__}.{function.__qualname__}"] = function
    return function


@cache
def import_modules(package: str) -> None:
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
        importlib.import_module(module.name)


def all_checks() -> tuple[Check, ...]:
    import_modules("nbmodel.checks")
    return tuple(_checks.values())
