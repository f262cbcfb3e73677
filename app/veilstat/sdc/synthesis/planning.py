"""Checks a request against the names and types of the columns, before any job is queued."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TypeVar

from veilstat.core.columns import Column, find_column
from veilstat.core.errors import InvalidRequest
from veilstat.sdc.synthesis.schemas import MAX_COLUMNS, ModelRequest

RequestT = TypeVar("RequestT", bound=ModelRequest)


def complete(request: RequestT, columns: Sequence[Column]) -> RequestT:
    """The request, checked and with its columns listed."""
    check_names(request, columns)
    for name in named_columns(request)["totals"]:
        if not find_column(columns, name).type.is_numeric:
            raise InvalidRequest(
                f"A total and its components must be numbers, and {name!r} is not. If it has a "
                "code for missing values, upload the file with that code in `missing`.",
                field="totals",
            )
    output = request.columns or [column.name for column in columns]
    request = request.model_copy(update={"columns": output})
    output_columns(request, output)
    return request


def with_codes(request: RequestT, names: Iterable[str]) -> RequestT:
    """The request, with those of `names` in `categorical` that play no other part."""
    uncoded = {*named_columns(request)["totals"], request.household, request.weight}
    coded = [name for name in names if name in (request.columns or [name]) and name not in uncoded]
    return request.model_copy(update={"categorical": request.categorical + coded})


def check_names(request: ModelRequest, columns: Sequence[Column]) -> None:
    named = named_columns(request) | {
        "columns": request.columns or [],
        "household": [] if request.household is None else [request.household],
        "weight": [] if request.weight is None else [request.weight],
    }
    for field, names in named.items():
        for name in names:
            find_column(columns, name, field=field)


def named_columns(request: ModelRequest) -> dict[str, list[str]]:
    """By field of the request, the columns that it names and that must be synthesised."""
    singles = {"stratum": request.stratum, "age": request.age, "sex": request.sex}
    return {field: [name] for field, name in singles.items() if name is not None} | {
        "categorical": request.categorical,
        "totals": [name for total in request.totals for name in (total.total, *total.components)],
        "rules": sorted({name for rule in request.rules for name in rule.columns}),
        "margins": sorted({name for margin in request.margins for name in margin.where}),
    }


def output_columns(request: ModelRequest, available: list[str]) -> list[str]:
    """The file's columns, in order."""
    output = [name for name in request.columns or available if name != request.weight]
    if request.household is not None and request.household not in output:
        output.insert(0, request.household)
    named = named_columns(request)
    for field, names in (("columns", output), ("totals", named["totals"])):
        if repeated := [name for name, times in Counter(names).items() if times > 1]:
            raise InvalidRequest(
                f"`{field}` names {repeated[0]!r} twice. Name it once.", field=field
            )
    for field, names in named.items():
        for name in names:
            if name not in output or name == request.household:
                raise InvalidRequest(
                    f"`{field}` names {name!r}, which is not among the synthesised columns. Add it "
                    "to `columns`; the weight and the household's identifier cannot be used here.",
                    field=field,
                )
    if len(output) > MAX_COLUMNS:
        raise InvalidRequest(
            f"The table has {len(output):,} columns, and the limit is {MAX_COLUMNS}. "
            "Choose some in `columns`.",
            field="columns",
        )
    return output
