"""The clients that `make sdk` generates. They need npm and Kotlin, so `.ci/sdks` runs these."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from tests.support.service import unique_name

GENERATED = Path(__file__).parents[2] / "sdk" / "generated"
WALKS = Path(__file__).with_name("generated")
TOOLS = GENERATED / ".tools"
MAVEN_REPOSITORY = Path.home() / ".m2" / "repository"
KOTLIN_LIBRARIES = [
    "com.squareup.okhttp3:okhttp:4.12.0",
    "com.squareup.okio:okio-jvm:3.6.0",
    "com.fasterxml.jackson.core:jackson-annotations:2.17.2",
    "com.fasterxml.jackson.core:jackson-core:2.17.2",
    "com.fasterxml.jackson.core:jackson-databind:2.17.2",
    "com.fasterxml.jackson.datatype:jackson-datatype-jsr310:2.17.1",
]


def run(*command, cwd=None):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=1800)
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


def maven_jar(coordinates):
    group, name, version = coordinates.split(":")
    jar = Path(MAVEN_REPOSITORY, *group.split("."), name, version, f"{name}-{version}.jar")
    if not jar.exists():
        run("mvn", "--batch-mode", "dependency:get", f"-Dartifact={coordinates}")
    return jar


def test_the_kotlin_client_uploads_queries_and_downloads(service, curator, tmp_path):
    libraries = os.pathsep.join(str(maven_jar(library)) for library in KOTLIN_LIBRARIES)
    sources, built = [GENERATED / "kotlin" / "src" / "main", WALKS / "Walk.kt"], tmp_path / "w.jar"
    run(
        "kotlinc",
        "-J-Xmx3g",
        "-nowarn",
        "-include-runtime",
        "-cp",
        libraries,
        "-d",
        built,
        *sources,
    )
    arguments = [service.url, curator.key, unique_name("kotlin")]
    classes = f"{built}{os.pathsep}{libraries}"
    run("java", f"-Djava.io.tmpdir={tmp_path}", "-cp", classes, "WalkKt", *arguments)
