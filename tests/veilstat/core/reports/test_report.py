import math
import re

import numpy as np
import pytest

from veilstat.core.reports import formats
from veilstat.core.reports.plots import Axis, Scale, Series, bar_chart, mosaic, share, xy_chart
from veilstat.core.reports.report import (
    Bullets,
    Code,
    KeyFigure,
    Note,
    Report,
    Section,
    Table,
    Verdict,
)


def report_quoting(text):
    series = [Series(text, [1, 2], [3, 4], "line+points", [text]), Series(text, [1], [2])]
    blocks = [
        text,
        Table([text], [[text]], text),
        Bullets([text]),
        Note(text),
        Code(text),
        bar_chart(text, [text], {text: [1], "other": [2]}, caption=text),
        xy_chart(text, series, x=Axis(text), y=Axis(text)),
        mosaic(text, [text], [text, text], [[1, 2]]),
    ]
    verdict = Verdict("good", text, text)
    return Report(text, verdict, [Section(text, blocks)] * 4, text, [KeyFigure(text, text)])


def test_users_text_stays_text_in_every_place():
    html = report_quoting('"><script>{{ 7 * 7 }}').html()
    assert "<script" not in html
    assert html.count("&#34;&gt;&lt;script&gt;{{ 7 * 7 }}") == report_quoting("QQ").html().count(
        "QQ"
    )


def test_the_page_loads_nothing_and_runs_nothing():
    html = report_quoting("text").html()
    assert not re.search(r'https?:|src=|url\(|href="[^#]|script', html)
    assert "default-src 'none'" in html


def test_bars_are_in_proportion():
    html = bar_chart("", ["a", "b"], {"x": [1, 4], "y": [2, math.nan]}).html
    assert re.findall(r"--length: ([\d.]+)", html) == ["0.25", "0.5", "1.0", "0.0"]


def test_whiskers_fit_on_the_bars_scale():
    html = bar_chart("", ["a"], {"x": [2]}, intervals={"x": ([1], [4])}).html
    assert "--length: 0.5; --low: 0.25; --high: 1.0" in html


def test_a_step_holds_its_level_until_the_next_x():
    series = Series("", [0, 5, 10], [0, 0.5, 1], "step")
    html = xy_chart("", [series], x=Axis(""), y=Axis("")).html
    assert 'points="0,100 50,100 50,50 100,50 100,0"' in html


@pytest.mark.parametrize(
    ("axis", "values", "ticks"),
    [
        (Axis(""), [17, 90], ["0", "20", "40", "60", "80", "100"]),
        (Axis("", share, 0, 1), [0.3], ["0%", "20%", "40%", "60%", "80%", "100%"]),
        (Axis("", log=True), [0, 2, 30_000], ["1", "10", "100", "1000", "10k", "100k"]),
        (Axis("", whole=True), [1, 3], ["1", "2", "3"]),
    ],
)
def test_ticks_are_round_numbers(axis, values, ticks):
    assert [text for _, text in Scale(axis, np.array(values, float)).ticks()] == ticks


@pytest.mark.parametrize(
    "values",
    [[], [0], [5, 5], [math.nan, math.inf], [-1e308, 1e308], [1e-320, 0], [1e18, 1e18 + 256]],
)
@pytest.mark.parametrize("log", [False, True])
def test_awkward_values_still_make_a_plot(values, log):
    series = Series("", values, values, "line+points")
    html = xy_chart("", [series], x=Axis("", log=log), y=Axis("")).html
    assert not re.search(r"\bnan|\binf", html)


def test_a_few_is_never_shown_as_none_or_all():
    shown = [formats.percent(share) for share in (0, 1e-6, 0.125, 0.99999, 1, None)]
    assert shown == ["0%", "<0.1%", "12.5%", ">99.9%", "100%", formats.NO_VALUE]
