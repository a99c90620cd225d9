"""`python -m benchmarks [TOPIC]...` prints a Markdown table for each topic, or for all."""

import importlib
import pkgutil
import sys

import benchmarks
from benchmarks.measure import Row


def line(row: Row) -> str:
    theirs = "fails" if row.theirs is None else f"{float(f'{row.theirs:.3g}'):g} {row.unit}"
    ratio = "" if row.ratio is None else f"{row.ratio:.2f}"
    missed = row.goal is not None and row.ratio is not None and row.ratio < row.goal
    goal = "" if row.goal is None else f"{row.goal:g}{', **missed**' if missed else ''}"
    cells = (row.job, row.model, f"{float(f'{row.ours:.3g}'):g} {row.unit}", row.peer, theirs, ratio, goal)
    return f"| {' | '.join(cells)} |"


def main() -> None:
    everything = [module.name for module in pkgutil.iter_modules(benchmarks.__path__) if module.name != "__main__"]
    for topic in sys.argv[1:] or everything:
        if run := getattr(importlib.import_module(f"benchmarks.{topic}"), "run", None):
            print(f"\n### {topic}\n\n| job | model | nbmodel | beside | theirs | ratio | goal |\n" + "|---" * 7 + "|")
            for row in run():
                print(line(row), flush=True)


main()
