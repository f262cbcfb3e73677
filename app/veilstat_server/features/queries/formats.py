"""Answers as JSON or CSV."""

from typing import Annotated, Any

from fastapi import Depends, Header, Response
from pydantic_core import from_json, to_json

from veilstat.core.reports.safe_csv import csv_text
from veilstat_server.http.long_json import load_json


async def _wants_csv(accept: Annotated[str, Header(include_in_schema=False)] = "") -> bool:
    return accept.lstrip().startswith("text/csv")


WantsCsv = Annotated[bool, Depends(_wants_csv)]


def answer_response(root_path: str, stored: str, *, replayed: bool, wants_csv: bool) -> Response:
    if not wants_csv:
        return Response(_as_replay(stored) if replayed else stored, media_type="application/json")
    answer = load_json(stored)
    headers = (
        {"Content-Location": f"{root_path}/v1/queries/{answer['id']}"} if answer["id"] else None
    )
    return Response(_as_csv(answer), headers=headers, media_type="text/csv")


def _as_replay(stored: str) -> str:
    """Parses only the fields after the rows. Inside a string, these quotes would be escaped."""
    rows, _, rest = stored.rpartition(',"charged":{')
    tail = from_json('{"charged":{' + rest)
    tail |= {"replayed": True, "charged": dict.fromkeys(tail["charged"], 0)}
    return f"{rows},{to_json(tail).decode().removeprefix('{')}"


def _as_csv(answer: dict[str, Any]) -> str:
    """The results, then the two ends of each one's interval. What is null is an empty cell."""
    noisy = list(dict.fromkeys(name for row in answer["intervals"] for name in row))
    header = list(answer["columns"])
    for title in (f"{name}_{end}" for name in noisy for end in ("low", "high")):
        while title in header:  # a result may be called pay_low itself
            title += "_"
        header.append(title)
    rows = (
        [*row.values(), *(end for name in noisy for end in intervals.get(name, (None, None)))]
        for row, intervals in zip(answer["rows"], answer["intervals"], strict=True)
    )
    return csv_text(header, rows)
