import json
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, Required, TypedDict

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from veilstat_client.requests import About, SynthesisRequest
from veilstat_server.cli.main import veilstat
from veilstat_server.cli.options import Form, Options
from veilstat_server.cli.remote import Commands


class Request(TypedDict, total=False):
    margin: Required[Annotated[float, About("Within `[low, high]`.")]]
    max_rows: Annotated[int | None, About("In place of `margin`.")]
    method: Annotated[Literal["plain", "adaptive"], About("", "adaptive")]
    columns: Annotated[Sequence[str] | None, About("")]
    epsilons: Annotated[Sequence[float], About("")]
    fresh: Annotated[bool, About("", False)]
    report: Annotated[bool, About("", True)]
    rules: Annotated[Sequence[Mapping[str, str]], About("")]
    title: Annotated[str, About("")]
    secret: Annotated[str, About("")]


@pytest.fixture
def call():
    commands = Commands()
    options = Options(Request, title=Form(str, "--called", parse=str.upper), secret=None)

    @commands.callback()
    def address(url: str = "http://127.0.0.1:1", key: str = ""):
        pass

    @commands.remote()
    def echo(client, request: Annotated[dict, options]) -> dict:
        return request

    return lambda line: CliRunner().invoke(commands, ["echo", "--json", *line.split()])


@pytest.mark.parametrize(
    ("line", "fields"),
    [
        ("", {}),
        ("--max-rows 0 --method plain", {"max_rows": 0, "method": "plain"}),
        ("--columns a,b --columns c", {"columns": ["a", "b", "c"]}),
        ("--epsilons 1 --epsilons 0.5", {"epsilons": [1, 0.5]}),
        ("--fresh --no-report", {"fresh": True, "report": False}),
        ("--called x", {"title": "X"}),
    ],
)
def test_a_request_holds_what_was_given_and_no_default(call, line, fields):
    assert json.loads(call(f"--margin 0.1 {line}").stdout) == {"margin": 0.1} | fields


@pytest.mark.parametrize(
    "line",
    ["", "--margin wide", *(f"--margin 1 --{name} x" for name in ("method", "rules", "secret"))],
)
def test_a_faulty_line_is_refused(call, line):
    assert call(line).exit_code == 2


def test_help_has_the_descriptions_and_defaults(call):
    text = " ".join(call("--help").stdout.replace("│", " ").split())
    for expected in ("Within `[low, high]`.", "In place of --margin.", "(adaptive)"):
        assert expected in text


def test_a_command_has_an_option_for_each_plain_field_of_its_request():
    command = get_command(veilstat).get_command(None, "synthesize")
    missing = set(SynthesisRequest.__annotations__) - {option.name for option in command.params}
    assert missing == {"rules", "margin_tables"}
