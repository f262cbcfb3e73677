import pytest
import typer

from veilstat_server.cli.hierarchies import read_hierarchies
from veilstat_server.cli.parsing import listed, named_bounds, parse_box, parse_condition, parse_grid

TYPES = {"mode": "text", "speed": "number"}


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("mode == bus", ("mode", "=", "bus")),
        ("mode<>bus", ("mode", "!=", "bus")),
        ("mode = park and ride", ("mode", "=", "park and ride")),
        ("\"mode\" = 'a and b < c'", ("mode", "=", "a and b < c")),
        ("mode = 5", ("mode", "=", "5")),
        ("speed>=-5", ("speed", ">=", -5)),
    ],
)
def test_a_condition_is_read_as_it_is_meant(text, meaning):
    assert tuple(parse_condition(text, TYPES).values()) == meaning


@pytest.mark.parametrize(
    "text", ["mode", "speed => 5", "mode != bus AND speed < 5", "mode = 'bus' or mode = 'bike'"]
)
def test_a_condition_that_would_be_misread_is_refused(text):
    with pytest.raises(typer.BadParameter):
        parse_condition(text, TYPES)


def test_a_list_of_columns_may_be_repeated_spaced_and_quoted():
    assert listed(['Âge, "Income, gross"', "sex"]) == ["Âge", "Income, gross", "sex"]


def test_a_hierarchy_from_a_spreadsheet_loses_its_empty_columns(tmp_path):
    (tmp_path / "town.csv").write_text("Towns;;;;\nAby;North;*;;\nBole;South;*;;\n;;;;\n")
    rows = [["Aby", "North", "*"], ["Bole", "South", "*"]]
    assert read_hierarchies(tmp_path, ["town", "age"]) == {"town": rows}


@pytest.mark.parametrize(
    ("parse", "text"), [(parse_box, "1,2,3"), (parse_grid, "8"), (named_bounds, ["age=18"])]
)
def test_too_few_numbers_get_the_form_to_write(parse, text):
    with pytest.raises(typer.BadParameter, match="Write"):
        parse(text)
