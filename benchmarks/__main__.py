"""`python -m benchmarks [TOPIC]...` prints a Markdown table for each topic, or for all."""

import compileall
import importlib
import subprocess
import sys
from pathlib import Path

from benchmarks.measure import Row

TOPICS = ("drawing", "shapes", "compare", "check", "formats", "cleanup")


def line(row: Row) -> str:
    theirs = "fails" if row.theirs is None else f"{float(f'{row.theirs:.3g}'):g} {row.unit}"
    ratio = "" if row.ratio is None else f"{row.ratio:.2f}"
    missed = row.goal is not None and row.ratio is not None and row.ratio < row.goal
    goal = "" if row.goal is None else f"{row.goal:g}{', **missed**' if missed else ''}"
    cells = (row.job, row.model, f"{float(f'{row.ours:.3g}'):g} {row.unit}", row.peer, theirs, ratio, goal)
    return f"| {' | '.join(cells)} |"


def table(topic: str) -> None:
    print(
        f"\n### {topic}\n\n| job | model | nbmodel | beside | theirs | ratio | goal |\n" + "|---" * 7 + "|", flush=True
    )
    for row in importlib.import_module(f"benchmarks.{topic}").run():
        print(line(row), flush=True)


def main() -> None:
    topics = sys.argv[1:] or TOPICS
    if len(topics) == 1:
        # An installed package has its bytecode, as the peers do.
        compileall.compile_dir(Path(__file__).parents[1] / "nbmodel", quiet=1)
        table(topics[0])
        return
    # Each in its own process, so that none inherits another's memory or threads.
    for topic in topics:
        subprocess.run([sys.executable, "-m", "benchmarks", topic], check=True)


main()
