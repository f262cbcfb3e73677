"""API keys."""

import hashlib
import secrets


def new_key(prefix: str = "vs") -> str:
    return f"{prefix}_{secrets.token_urlsafe(32)}"


def hash_key(key: str) -> str:
    """A fast hash is enough: a key holds 256 random bits, so it cannot be guessed."""
    return hashlib.sha256(key.encode()).hexdigest()


def stand_in_hash() -> str:
    """For a client that signs on. No key has this hash, and whatever revokes keys revokes it."""
    return f"sign-on:{secrets.token_hex(16)}"
