"""Keeps what the owner has stated of a dataset's columns, and the labels that its files had."""

from collections.abc import Mapping

from pydantic import TypeAdapter
from sqlalchemy import Connection, select, update

from veilstat.core.description import FileLabels, KnownColumns, StatedDescription
from veilstat_server.datasets.catalog import Version
from veilstat_server.datasets.db import datasets, versions

_LABELS = TypeAdapter(dict[str, FileLabels])


def known_columns(connection: Connection, version_id: str) -> KnownColumns:
    """Statements hold for every version of the dataset, and labels for one."""
    stated, labels = connection.execute(
        select(datasets.c.description, versions.c.labels)
        .join_from(versions, datasets)
        .where(versions.c.id == version_id)
    ).one()
    return KnownColumns(
        StatedDescription.model_validate_json(stated or "{}"), _LABELS.validate_json(labels or "{}")
    )


def keep_statements(connection: Connection, dataset_id: str, stated: StatedDescription) -> None:
    text = stated.model_dump_json(exclude_none=True)
    connection.execute(update(datasets).filter_by(id=dataset_id).values(description=text))


def keep_labels(
    connection: Connection,
    version_id: str,
    labels: Mapping[str, FileLabels],
    appended_to: str | None = None,
) -> None:
    """An append keeps the labels of the version before it, and adds those that are new."""
    kept = dict(known_columns(connection, appended_to).labels) if appended_to else {}
    for name, new in labels.items():
        old = kept.get(name, new)
        kept[name] = FileLabels(old.label or new.label, new.value_labels | old.value_labels)
    text = _LABELS.dump_json(kept).decode() if kept else None
    connection.execute(update(versions).filter_by(id=version_id).values(labels=text))


def forget_personal_labels(connection: Connection, version: Version, id_column: str) -> None:
    """For an erasure. An id's value labels are names, as are those of which most rows have one."""
    kept = {
        name: FileLabels(labels.label)
        if name == id_column or 2 * len(labels.value_labels) > version.rows
        else labels
        for name, labels in known_columns(connection, version.id).labels.items()
    }
    keep_labels(connection, version.id, kept)
