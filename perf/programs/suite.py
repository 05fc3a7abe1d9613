"""A pytest suite of as many small tests as the TESTS variable says."""

import json
import os

import pytest


@pytest.mark.parametrize("number", range(int(os.environ["TESTS"])))
def test_round_trip(number):
    records = [{"id": n + number, "name": str(n)} for n in range(1000)]
    assert json.loads(json.dumps(records)) == records
