"""Each client's saved recipes and secret keys."""

import secrets

from sqlalchemy import ColumnElement, Connection, Table, delete, insert, select

from veilstat.core.errors import Conflict, NotFound
from veilstat.sdc.anonymize.recipe import Recipe
from veilstat.sdc.anonymize.schemas import KeyInfo, SavedRecipe
from veilstat_server.db.schema import now
from veilstat_server.features.anonymize.db import masking_keys, recipes

_KEY_BYTES = 32


def save_recipe(connection: Connection, owner_id: str, name: str, recipe: Recipe) -> SavedRecipe:
    saved = SavedRecipe(name=name, recipe=recipe, saved_at=now())
    text = recipe.model_dump_json(exclude_defaults=True)
    connection.execute(delete(recipes).where(_named(recipes, owner_id, name)))
    connection.execute(
        insert(recipes).values(owner_id=owner_id, name=name, recipe=text, saved_at=saved.saved_at)
    )
    return saved


def saved_recipes(
    connection: Connection, owner_id: str, name: str | None = None
) -> list[SavedRecipe]:
    wanted = recipes.c.owner_id == owner_id if name is None else _named(recipes, owner_id, name)
    return [
        SavedRecipe(
            name=row.name, recipe=Recipe.model_validate_json(row.recipe), saved_at=row.saved_at
        )
        for row in connection.execute(select(recipes).where(wanted).order_by(recipes.c.name))
    ]


def find_recipe(connection: Connection, owner_id: str, name: str) -> SavedRecipe:
    if not (found := saved_recipes(connection, owner_id, name)):
        raise NotFound(f"You have no recipe {name!r}. GET /v1/recipes lists yours.")
    return found[0]


def delete_recipe(connection: Connection, owner_id: str, name: str) -> SavedRecipe:
    saved = find_recipe(connection, owner_id, name)
    connection.execute(delete(recipes).where(_named(recipes, owner_id, name)))
    return saved


def list_keys(connection: Connection, owner_id: str) -> list[KeyInfo]:
    query = select(masking_keys.c.name, masking_keys.c.created_at).where(
        masking_keys.c.owner_id == owner_id
    )
    return [KeyInfo(**row) for row in connection.execute(query.order_by("name")).mappings()]


def create_key(
    connection: Connection, owner_id: str, name: str, secret: bytes | None = None
) -> KeyInfo:
    if any(key.name == name for key in list_keys(connection, owner_id)):
        raise Conflict(
            f"You already have a key {name!r}, and replacing it would orphan what it has made. "
            "Choose another name."
        )
    key, secret = KeyInfo(name=name, created_at=now()), secret or secrets.token_bytes(_KEY_BYTES)
    connection.execute(insert(masking_keys).values(owner_id=owner_id, secret=secret, **dict(key)))
    return key


def read_key(connection: Connection, owner_id: str, name: str) -> bytes:
    query = select(masking_keys.c.secret).where(_named(masking_keys, owner_id, name))
    if (secret := connection.scalar(query)) is None:
        raise NotFound(f"There is no masking key {name!r}. GET /v1/masking-keys lists yours.")
    return bytes(secret)


def delete_key(connection: Connection, owner_id: str, name: str) -> KeyInfo:
    read_key(connection, owner_id, name)
    [key] = (key for key in list_keys(connection, owner_id) if key.name == name)
    connection.execute(delete(masking_keys).where(_named(masking_keys, owner_id, name)))
    return key


def _named(table: Table, owner_id: str, name: str) -> ColumnElement[bool]:
    return (table.c.owner_id == owner_id) & (table.c.name == name)
