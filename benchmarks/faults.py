"""`python -m benchmarks.faults [CASES] [FIRST_SEED]` injects faults at random places, and prints how diagnosis fares.

"Asked" counts the cases in which the file does not decide, and a choice on offer restores the outputs. A fault that
is beyond repair is "explained" if no repair claims to restore it.
"""

import sys
from collections import Counter
from collections.abc import Iterable
from itertools import islice

from tests.injection.real import REAL, real_cases
from tests.injection.scoring import KINDS, SEVERAL, Case, cases, score

COLUMNS = ("cases", "found", "one finding a fault", "culprit first", "restored", "asked", "explained", "missed")


def tally(some: Iterable[Case]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for result in map(score, some):
        counts.update(dict(zip(COLUMNS, (1, result.found, result.single, result.culprit_first), strict=False)))
        counts[result.outcome] += 1
    return counts


def show(title: str, counts: Counter[str]) -> Counter[str]:
    print(f"| {title} | {' | '.join(str(int(counts[column])) for column in COLUMNS)} |", flush=True)
    return counts


def main(number: int = 50, first_seed: int = 0) -> None:
    print(f"| fault or model | {' | '.join(COLUMNS)} |\n" + "|---" * (len(COLUMNS) + 1) + "|")
    rows = [show(kind, tally(islice(cases(kind, first_seed), number))) for kind in KINDS]
    show("**generated networks**", sum(rows, Counter()))
    for name in REAL:
        show(f"**{name}**", tally(real_cases(name, [kind for kind in KINDS if kind != SEVERAL], seeds=1)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
