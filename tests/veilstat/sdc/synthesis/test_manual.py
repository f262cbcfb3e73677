"""The example of relations in docs/synthesis.md."""

import re
from pathlib import Path

PAGE = (Path(__file__).parents[4] / "docs" / "synthesis.md").read_text()


def test_the_example_prints_what_the_manual_shows(capsys):
    section = PAGE[PAGE.index("## Relations") :]
    code, shown = re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)[:2]
    exec(code, {})
    assert capsys.readouterr().out == shown
