"""A client, as the rest of the service sees it."""

from dataclasses import dataclass, field
from enum import StrEnum

from veilstat.core.errors import Forbidden


class Role(StrEnum):
    ADMIN = "admin"
    CURATOR = "curator"
    ANALYST = "analyst"
    AUDITOR = "auditor"
    NONE = "none"


@dataclass(frozen=True)
class Caller:
    id: str
    name: str
    role: Role
    key_hash: str = field(default="", compare=False, repr=False)
    """Of the key with which this request came. With a token, the client's stand-in for one."""
    has_token: bool = field(default=False, compare=False)

    @property
    def owner_id(self) -> str:
        """Matches no owner unless this is a curator: what a person made goes with the role."""
        return self.id if self.role is Role.CURATOR else ""

    def owns(self, owner_id: str | None) -> bool:
        """The admin counts as the owner of everything."""
        return self.role is Role.ADMIN or self.owner_id == owner_id

    def require(self, *roles: Role) -> None:
        if self.role is not Role.ADMIN and self.role not in roles:
            needed = " or ".join([*roles, Role.ADMIN])
            raise Forbidden(f"This needs the role {needed}; this key's role is {self.role}.")
