"""Answers as JSON or CSV."""

from typing import Annotated, Any

from fastapi import Depends, Header, Response
from pydantic_core import from_json, to_json

from veilstat.core.reports.safe_csv import csv_text


async def _wants_csv(accept: Annotated[str, Header(include_in_schema=False)] = "") -> bool:
    return accept.lstrip().startswith("text/csv")


WantsCsv = Annotated[bool, Depends(_wants_csv)]


def answer_response(stored: str, *, replayed: bool, wants_csv: bool) -> Response:
    if not (replayed or wants_csv):
        return Response(stored, media_type="application/json")
    answer = from_json(stored)
    if replayed:
        answer |= {"replayed": True, "charged": dict.fromkeys(answer["charged"], 0)}
    if not wants_csv:
        return Response(to_json(answer), media_type="application/json")
    headers = {"Content-Location": f"/v1/queries/{answer['id']}"}
    return Response(_as_csv(answer), headers=headers, media_type="text/csv")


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
