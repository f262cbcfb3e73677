"""Privacy-preserving analytics: tables in, results out."""

from importlib import import_module
from typing import TYPE_CHECKING

from veilstat.core.errors import Conflict, InvalidRequest, TooLarge, VeilstatError

__all__ = ["Conflict", "InvalidRequest", "Result", "TooLarge", "VeilstatError"]
__all__ += ["anonymize", "describe", "preview", "risk", "search", "synthesize", "utility"]

if TYPE_CHECKING:
    from veilstat.api.anonymize import anonymize, preview, search
    from veilstat.api.describe import describe
    from veilstat.api.result import Result
    from veilstat.api.risk import risk
    from veilstat.api.synthesize import synthesize
    from veilstat.api.utility import utility
else:
    # Loaded on first use: the service and the command import this package, and must start quickly.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'veilstat' has no attribute {name!r}")
        module = "anonymize" if name in ("preview", "search") else name.lower()
        return getattr(import_module(f"veilstat.api.{module}"), name)

    def __dir__() -> list[str]:
        return __all__
