import json
import math
from datetime import date

import pytest

from veilstat.dp.rehearsal.schemas import MadeUpRows
from veilstat_server.http.long_json import dump_json, load_json

VALUES = [None, True, 2**62, 0.1, math.inf, 'é"}]\\\n', date(2024, 2, 29)]


@pytest.mark.parametrize("count", [0, 200, 201, 400, 20_000])
def test_json_in_steps_is_the_same_json(count):
    rows = [{"}": VALUES[number % len(VALUES)], "n": number} for number in range(count)]
    model = MadeUpRows.model_construct(columns=[], rows=rows)
    text = dump_json(model)
    assert text == model.model_dump_json()
    assert load_json(text.encode()) == json.loads(text)
