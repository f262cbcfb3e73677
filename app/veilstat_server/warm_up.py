"""Does at the start what the first query would otherwise wait for."""

from fractions import Fraction

import numpy as np
import pyarrow as pa
from sqlglot import exp, parse_one

from veilstat.engines.duck import engine_for
from veilstat.engines.session import Statement
from veilstat.privacy.noise import Laplace, add_noise
from veilstat_server.settings import Settings


def warm_up(settings: Settings) -> None:
    """DuckDB, Arrow and OpenDP each import more on first use. Nothing is read from a dataset."""
    with engine_for(settings).session() as session:
        session.provide("made_up", pa.table({"x": [0]}))
        select = parse_one("SELECT count(*) FROM made_up WHERE x < $most", dialect="duckdb")
        session.run(Statement(select.assert_is(exp.Select), {"most": 1}))
    add_noise(Laplace.calibrated(1, Fraction(1)), np.zeros(1, np.int64))
