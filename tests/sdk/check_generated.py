"""The clients that `make sdk` generates. They need npm and Kotlin, so `.ci/sdks` runs these."""

import json
import shutil
import subprocess
from pathlib import Path

from tests.support.service import unique_name

GENERATED = Path(__file__).parents[2] / "sdk" / "generated"
WALKS = Path(__file__).with_name("generated")
TOOLS = GENERATED / ".tools"


def run(*command, cwd=None):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_python_client_uploads_queries_and_downloads(service, curator):
    python = TOOLS / "bin" / "python"
    run(python, "-m", "pip", "install", GENERATED / "python")
    run(python, WALKS / "walk.py", service.url, curator.key, unique_name("python"))


def test_the_typescript_client_uploads_queries_and_downloads(service, curator, tmp_path):
    package = GENERATED / "typescript"
    run("npm", "install", cwd=package)
    (tmp_path / "package.json").write_text('{"type": "module"}')
    run("npm", "install", package, cwd=tmp_path)
    shutil.copy(WALKS / "walk.ts", tmp_path)
    compiler = package / "node_modules" / ".bin" / "tsc"
    run(compiler, "--strict", "--module", "nodenext", "walk.ts", cwd=tmp_path)
    arguments = json.dumps([service.url, curator.key, unique_name("typescript")])
    run("node", "-e", f"import('./walk.js').then(m => m.walk(...{arguments}))", cwd=tmp_path)


def test_the_kotlin_models_compile(tmp_path):
    """They need only Jackson, which the generator's own archive holds."""
    [jackson] = TOOLS.rglob("openapi-generator*.jar")
    models = GENERATED / "kotlin" / "src" / "main" / "kotlin" / "veilstat" / "api" / "models"
    run("kotlinc", "-J-Xmx2g", "-nowarn", "-cp", jackson, "-d", tmp_path, models)
    assert (tmp_path / "veilstat" / "api" / "models" / "RiskJob.class").exists()
