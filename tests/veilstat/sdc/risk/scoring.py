"""Assess a table in this process, as the job does."""

import numpy as np
import pyarrow as pa
import pyarrow.csv

from veilstat.core.description import KnownColumns
from veilstat.sdc.risk.assessment import assess
from veilstat.sdc.risk.microdata import read_microdata
from veilstat.sdc.risk.schemas import RiskRequest
from veilstat.sdc.risk.summary import summarise


def assessment_of(table, keys=None, **options):
    table = pa.table(table)
    request = RiskRequest(quasi_identifiers=keys or table.column_names, **options)
    data = read_microdata(table.column_names, table.column, request, KnownColumns())
    return assess(data, request, lambda *_: None)


def microdata_of(table):
    request = RiskRequest(quasi_identifiers=table.column_names)
    return read_microdata(table.column_names, table.column, request)


def result_of(table, keys=None, **options):
    return summarise(assessment_of(table, keys, **options))


def numbers(table, column):
    return table[column].cast(pa.string()).cast(pa.float64()).to_numpy()


def read_csv(path):
    options = pyarrow.csv.ConvertOptions(strings_can_be_null=True, null_values=[""])
    return pyarrow.csv.read_csv(path, convert_options=options)


def school_survey(pupils, classes, schools, states, seed=0):
    """Whole classes, within schools, within states."""
    rng = np.random.default_rng(seed)
    group = rng.integers(classes, size=pupils)
    school = np.append(np.arange(schools), rng.integers(schools, size=classes - schools))[group]
    state = rng.integers(states, size=schools)[school]
    return pa.table(
        {
            "class": group,
            "sex": rng.integers(2, size=pupils),
            "birth_month": rng.integers(12, size=pupils),
            "birth_year": rng.choice(6, size=pupils, p=[0.02, 0.18, 0.5, 0.2, 0.07, 0.03]),
            "race": rng.choice(5, size=pupils, p=[0.43, 0.36, 0.13, 0.05, 0.03]),
            "school": school,
            "state": state,
            "region": state % 5,
        }
    )
