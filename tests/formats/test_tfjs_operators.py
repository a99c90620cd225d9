"""Each TF.js operator gives the shapes, types and values that were recorded from TF.js itself."""

import pytest

from nbmodel.formats import read
from tests.formats.foreign_models import write
from tests.formats.recorded.agreement import assert_as_recorded
from tests.formats.recorded.tfjs_cases import CASES, RECORD


@pytest.mark.parametrize("key", CASES)
def test_operator(key, tmp_path):
    document, files, feed = CASES[key]
    assert_as_recorded(read(write(tmp_path, "model.json", document, files)), feed, RECORD, key)
