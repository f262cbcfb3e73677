"""Follows an erasure down the links, through every version of every table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
from sqlalchemy import Connection

from veilstat.core.columns import Column, find_column
from veilstat.core.disk import sync
from veilstat.core.errors import Conflict
from veilstat.ingest.stored import copy_without_keys, keys_of_rows
from veilstat.privacy.policy import Link
from veilstat_server.datasets.catalog import Dataset, Version, all_versions
from veilstat_server.datasets.links import tables_below
from veilstat_server.datasets.storage import part_path
from veilstat_server.settings import Settings


@dataclass
class LinkedCopies:
    """Copies of one table's parts, without the rows that have one of `keys` in `columns`."""

    dataset: Dataset
    versions: Sequence[Version]
    columns: Sequence[Column]
    keys: pa.Table
    numbers: dict[str, list[int]] = field(default_factory=dict)
    """The rows that each copy lacks."""

    def parts(self, *more: Sequence[Column]) -> Iterator[tuple[str, list[list[int]]]]:
        """Each one, with the positions there of `columns` and of each of `more`."""
        seen: set[str] = set()
        for version in self.versions:
            if lacking := set(self.columns).union(*more) - set(version.columns):
                raise Conflict(
                    f"Version {version.number} of {self.dataset.name!r} lacks the column "
                    f"{min(column.name for column in lacking)!r} as the links have it. Nothing was "
                    "erased. Delete that version, then erase again."
                )
            positions = [list(map(version.columns.index, x)) for x in (self.columns, *more)]
            for part in set(version.parts) - seen:
                seen.add(part)
                yield part, positions


def copies_below(
    connection: Connection, settings: Settings, folder: Path, parent: LinkedCopies
) -> Iterator[LinkedCopies]:
    """Writes them to `folder`, each under its part's name."""
    for child in tables_below(connection, parent.dataset.name):
        if (link := child.policy.rules.link) is None:
            continue
        own = dict(zip(link.keys, link.columns, strict=True))
        if all(column.name in own for column in parent.columns):
            # The rows hold what is sought, so those that lead to no parent are found too.
            names, keys = [own[column.name] for column in parent.columns], parent.keys
        else:
            names, keys = link.columns, _keys_for(link, parent, settings)
        columns = [find_column(child.version.columns, name) for name in names]
        copies = LinkedCopies(child.dataset, all_versions(connection, child.dataset), columns, keys)
        for part, [positions] in copies.parts():
            source = part_path(settings, part)
            target = folder / source.name
            if numbers := copy_without_keys(source, target, positions, copies.keys, settings):
                sync(target)
                copies.numbers[part] = numbers
        yield copies
        yield from copies_below(connection, settings, folder, copies)


def _keys_for(link: Link, parent: LinkedCopies, settings: Settings) -> pa.Table:
    """The keys of the parent's erased rows. They must never have been anybody else's."""
    wanted = [find_column(parent.dataset.latest.columns, key) for key in link.keys]
    parts = [(part_path(settings, part), own, keys) for part, (own, keys) in parent.parts(wanted)]
    keys = pa.concat_tables(
        keys_of_rows(file, own, parent.keys, linked, settings) for file, own, linked in parts
    )
    for file, own, linked in parts:
        holders = keys_of_rows(file, linked, keys, own, settings)
        if holders.join(parent.keys, holders.column_names, join_type="left anti").num_rows:
            raise Conflict(
                f"Among the versions of {parent.dataset.name!r}, a key in {', '.join(link.keys)} "
                "belongs both to one of these people and to somebody else, so its linked rows "
                "could be either's. Nothing was erased. Delete the earlier versions, then erase "
                "again."
            )
    return keys
