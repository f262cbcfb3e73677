"""Makes an upload safe to retry: a batch that is sent twice must not be appended twice."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sqlalchemy import Connection, insert, select, update

from veilstat.core.errors import InvalidRequest
from veilstat.ingest.options import ReadOptions
from veilstat_server.auth.access import Caller
from veilstat_server.datasets.db import upload_receipts
from veilstat_server.datasets.schemas import Upload

_SAMPLE_BYTES = 2**22


@dataclass(frozen=True)
class Receipt:
    key: str | None
    request: str
    """A hash that detects a reused key. It covers a large file's size, start and end."""

    @classmethod
    def of(
        cls, key: str | None, caller: Caller, name: str, act: str, file: Path, options: ReadOptions
    ) -> Self:
        if key is None:
            return cls(None, "")
        size = file.stat().st_size
        request = hashlib.sha256(f"{act} {size} {options.model_dump_json()}".encode())
        with file.open("rb") as content:
            request.update(content.read(_SAMPLE_BYTES))
            content.seek(max(content.tell(), size - _SAMPLE_BYTES))
            request.update(content.read())
        scope = json.dumps([caller.id, name, act == "create", key])
        return cls(hashlib.sha256(scope.encode()).hexdigest(), request.hexdigest())

    def earlier_reply(self, connection: Connection) -> Upload | None:
        if self.key is None:
            return None
        kept = select(upload_receipts).where(upload_receipts.c.key == self.key)
        if (row := connection.execute(kept).first()) is None:
            return None
        if row.request != self.request:
            raise InvalidRequest("This Idempotency-Key was used for another upload. Use a new one.")
        reply = Upload.model_validate_json(row.reply)
        reply.reading.notes = row.notes
        return reply

    def keep(self, connection: Connection, dataset_id: str, reply: Upload) -> Upload:
        if self.key is not None:
            connection.execute(
                insert(upload_receipts).values(
                    key=self.key,
                    dataset_id=dataset_id,
                    request=self.request,
                    reply=reply.model_dump_json(exclude={"reading": {"notes"}}),
                    notes=reply.reading.notes,
                )
            )
        return reply


def forget_notes(connection: Connection, dataset_id: str) -> None:
    """Notes quote cells, so they go when rows do."""
    of_dataset = upload_receipts.c.dataset_id == dataset_id
    connection.execute(update(upload_receipts).where(of_dataset).values(notes=[]))
