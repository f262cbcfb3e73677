import importlib
import inspect
import pkgutil
from pathlib import Path

from veilstat_server import worker


def test_workers_know_every_features_kinds():
    features = {
        file.parent.name for file in Path(worker.__file__).parent.glob("features/*/jobs.py")
    }
    modules = [
        importlib.import_module(f"veilstat_server.features.{name}.jobs") for name in features
    ]
    assert {kind for module in modules for kind in module.KINDS} == set(worker.KINDS)
    assert len({kind.name for kind in worker.KINDS}) == len(worker.KINDS)


def test_every_handler_exists_and_takes_a_request_and_a_job():
    for kind in worker.KINDS:
        assert len(inspect.signature(pkgutil.resolve_name(kind.handler)).parameters) == 2
