"""Each MXNet operator gives the shapes, types and values that were recorded from MXNet itself."""

import json

import pytest

from nbmodel.formats import read
from tests.formats.recorded.agreement import assert_as_recorded
from tests.formats.recorded.mxnet_cases import CASES, RECORD


@pytest.mark.parametrize("key", CASES)
def test_operator(key):
    document, feed = CASES[key]
    graph = read(json.dumps(document).encode(), {name: array.shape for name, array in feed.items()})
    assert_as_recorded(graph, feed, RECORD, key)
