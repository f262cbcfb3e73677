import runpy
from pathlib import Path

from veilstat_client import requests


def test_the_request_types_are_those_of_the_services_models():
    generator = runpy.run_path(str(Path(__file__).parents[2] / "sdk/python/generate_requests.py"))
    assert Path(requests.__file__).read_text("utf-8") == generator["generate"](), (
        "Run `make openapi`."
    )
