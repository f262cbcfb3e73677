"""Serves the console's files. They hold no data, so they need no key."""

from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import FileResponse

from veilstat.core.errors import NotFound

router = APIRouter(include_in_schema=False)

_ROOT = Path(__file__).with_name("static")
_PAGE = "index.html"
_MEDIA_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_FILES = {
    file.relative_to(_ROOT).as_posix(): file
    for file in _ROOT.rglob("*")
    if file.suffix in _MEDIA_TYPES
}

_CONSOLE_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
    "connect-src 'self'; frame-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
# A report has inline styles and scripts, so it is shown in a frame with no origin or network.
_REPORT_FRAME = "report-frame.html"
_REPORT_POLICY = (
    "sandbox allow-scripts; default-src 'none'; script-src 'unsafe-inline'; "
    "style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'self'"
)


@router.get("/")
async def show_console() -> FileResponse:
    return _file_response(_PAGE)


@router.get("/console/{name:path}")
async def get_console_file(name: str) -> FileResponse:
    if name not in _FILES or name == _PAGE:  # whose links are relative to the root
        raise NotFound("The console has no such file.")
    return _file_response(name)


def _file_response(name: str) -> FileResponse:
    file = _FILES[name]
    headers = {
        "Content-Security-Policy": _REPORT_POLICY if name == _REPORT_FRAME else _CONSOLE_POLICY,
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "no-referrer",
        "Cache-Control": "no-cache",
    }
    return FileResponse(file, media_type=_MEDIA_TYPES[file.suffix], headers=headers)
