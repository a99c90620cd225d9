"""A damaged file gives a model or an NbmodelError, and nothing else. FUZZ_ROUNDS makes the run longer."""

import json
import os
import random
import re

import pytest

import nbmodel
from tests.formats.foreign_models import write_samples

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "100"))
ODD_TEXT = [
    "",
    "0",
    "-1",
    "()",
    "(0, 0)",
    "(-1, 9)",
    "None",
    "1e99",
    "nan",
    "9" * 30,
    "(99999999, 99999999)",
    "((1,),)",
]
ODD_JSON = [*ODD_TEXT, None, True, -1, 0, 2**70, 0.5, [], {}, [[]], [0, 0], "\ud800", "data", "a:99999999999"]


def with_other_bytes(data, rng):
    at = rng.randrange(len(data) if rng.random() < 0.5 else min(len(data), 80))
    patch = rng.choice([b"", b"\0", b"\xff" * 4, b"\x7f", rng.randbytes(2), data[at // 2 : at]])
    return data[:at] + patch + rng.choice([data[at + len(patch) :], data[at + 1 :], b""])


def with_other_word(data, rng):
    words = list(re.finditer(rb"%[\w/.]+|(?<=')[^'=]*(?='[,)])|\w+(?=[(=])", data))
    word = rng.choice(words)
    return data[: word.start()] + rng.choice([rng.choice(ODD_TEXT).encode(), rng.choice(words)[0]]) + data[word.end() :]


def with_other_item(data, rng):
    def places(item):
        for key in item if isinstance(item, dict) else range(len(item)) if isinstance(item, list) else ():
            yield item, key
            yield from places(item[key])

    document = json.loads(data)
    (holder, key), (other, other_key) = rng.sample(list(places(document)), 2)
    if rng.random() < 0.15:
        del holder[key]
    else:
        holder[key] = rng.choice([*ODD_JSON, *[json.loads(json.dumps(other[other_key]))] * 8])
    return json.dumps(document).encode()


@pytest.mark.parametrize(
    ("format", "file", "mutate"),
    [
        ("mxnet", "m-symbol.json", with_other_item),
        ("mxnet", "m-symbol.json", with_other_bytes),
        ("mxnet", "m-0000.params", with_other_bytes),
        ("tfjs", "model.json", with_other_item),
        ("tfjs", "shard2.bin", with_other_bytes),
        ("nnvm", "model.txt", with_other_word),
        ("nnvm", "model.txt", with_other_bytes),
    ],
)
def test_mutated_files(format, file, mutate, tmp_path):
    path, sizes = write_samples(tmp_path)[format]
    target, opened = path.with_name(file), 0
    original = target.read_bytes()
    for seed in range(ROUNDS):
        target.write_bytes(mutate(original, random.Random(seed)))
        try:
            model = nbmodel.load(path, sizes if seed % 4 else None)
        except nbmodel.NbmodelError:
            continue
        assert all(finding.message for finding in model.findings), seed
        opened += 1
    assert opened
