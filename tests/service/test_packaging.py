"""The package's claims agree with the files that CI installs from, and with the SDKs."""

import json
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def test_the_lowest_pins_are_the_declared_lower_bounds():
    """If this fails, run `make requirements`, or raise a bound that no release can meet."""
    pins = dict(line.split("==") for line in (ROOT / "requirements-lowest.txt").read_text().split())
    extras = [line for lines in PROJECT["optional-dependencies"].values() for line in lines]
    bounds = {
        requirement.name: Version(bound.version)
        for requirement in map(Requirement, PROJECT["dependencies"] + extras)
        if not requirement.marker or requirement.marker.evaluate({"sys_platform": "linux"})
        for bound in requirement.specifier
        if bound.operator == ">="
    }
    assert {name: Version(pins[name]) for name in bounds} == bounds


def test_the_sdks_have_the_packages_version():
    client = tomllib.loads((ROOT / "sdk/python/pyproject.toml").read_text())["project"]
    files = ["typescript/package", "typescript/package-lock", "generators/typescript/package"]
    others = [json.loads((ROOT / f"sdk/{name}.json").read_text()) for name in files]
    assert {sdk["version"] for sdk in [client, *others]} == {PROJECT["version"]}
