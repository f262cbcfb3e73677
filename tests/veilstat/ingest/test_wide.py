import pytest

from veilstat.ingest.options import ReadOptions
from veilstat.ingest.reader import read_table

pytestmark = pytest.mark.slow


def test_a_wide_file_of_thousands_of_rows_loads_in_the_default_memory(local_settings, tmp_path):
    source, columns = tmp_path / "wide.csv", range(4000)
    header, row = ",".join(f"q{n}" for n in columns), ",".join(str(10_000 + n) for n in columns)
    source.write_text("\n".join([header, *[row] * 5000]))
    loaded = read_table(
        source,
        tmp_path / "wide.duckdb",
        filename=source.name,
        options=ReadOptions(),
        settings=local_settings,
    )
    assert (len(loaded.columns), loaded.rows) == (4000, 5000)
