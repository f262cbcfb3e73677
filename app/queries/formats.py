"""A stored answer as a JSON or CSV response."""

from typing import Any

from fastapi import Response
from pydantic_core import from_json, to_json

from app.reports.safe_csv import csv_text


def answer_response(stored: str, *, replayed: bool, accept: str) -> Response:
    wants_csv = accept.lstrip().startswith("text/csv")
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
    """The results, then the two ends of each one's interval."""
    noisy = list(dict.fromkeys(name for row in answer["intervals"] for name in row))
    header = answer["columns"] + [f"{name}_{end}" for name in noisy for end in ("low", "high")]
    rows = (
        [*row.values(), *(end for name in noisy for end in intervals.get(name, (None, None)))]
        for row, intervals in zip(answer["rows"], answer["intervals"], strict=True)
    )
    return csv_text(header, rows)
