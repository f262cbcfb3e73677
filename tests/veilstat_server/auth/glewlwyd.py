"""A real OpenID Connect provider on loopback, from the packages that `.ci/sign-on` unpacks."""

import json
import os
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing, suppress
from pathlib import Path

import httpx
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)

from tests.support.service import free_port

PASSWORD = "a password for tests"
_AUDIENCE = "https://veilstat.invalid/"
_CONFIGURATION = """
port={port}
bind_address="127.0.0.1"
external_url="{url}"
login_url="login.html"
api_prefix="api"
static_files_path="{folder}/webapp/"
static_files_mime_types=(
    {{extension=".html"; mime_type="text/html"}},
    {{extension=".css"; mime_type="text/css"}},
    {{extension=".js"; mime_type="text/javascript"}},
    {{extension=".json"; mime_type="application/json"}}
)
log_mode="console"
log_level="INFO"
cookie_secure=0
session_key="GLEWLWYD2_SESSION_ID"
admin_scope="g_admin"
profile_scope="g_profile"
user_module_path="{modules}/user"
user_middleware_module_path="{folder}/none"
client_module_path="{modules}/client"
user_auth_scheme_module_path="{folder}/none"
plugin_module_path="{modules}/plugin"
hash_algorithm="SHA512"
database={{type="sqlite3"; path="{folder}/state.sqlite"}}
"""


class Glewlwyd:
    def __init__(self, folder):
        self._root, self._folder = Path(os.environ["VEILSTAT_TEST_GLEWLWYD"]), folder
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        self.issuer = f"{self.url}/api/oidc"
        self.settings = {
            "oidc_issuer": self.issuer,
            "oidc_audience": _AUDIENCE,
            "oidc_client_id": "veilstat",
            "oidc_scope": "openid veilstat",
            "oidc_parameters": json.dumps({"resource": _AUDIENCE}),
            "oidc_roles": json.dumps({"research": "analyst", "it": "admin"}),
        }

    def __enter__(self):
        self._lay_out()
        command = [self._root / "usr/bin/glewlwyd", "--config-file", self._folder / "conf"]
        with (self._folder / "log").open("w") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        self._admin = httpx.Client(base_url=f"{self.url}/api", timeout=60)
        try:
            self._set_up()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._admin.close()
        self._process.kill()
        self._process.wait()

    def add_client(self, redirect_uri):
        flows = ["code", "refresh_token", "device_authorization"]
        client = {"client_id": "veilstat", "name": "Veilstat", "confidential": False}
        self._call(
            "POST", "/client/", **client, redirect_uri=[redirect_uri], authorization_type=flows
        )

    def add_user(self, name, **properties):
        scope = ["openid", "veilstat", "g_profile"]
        self._call("POST", "/user/", username=name, password=PASSWORD, scope=scope, **properties)

    def replace_key(self):
        self._call("PUT", "/mod/plugin/oidc", **self._plugin())
        self._call("PUT", "/mod/plugin/oidc/reset")

    def _call(self, method, route, **body):
        reply = self._admin.request(method, route, json=body)
        assert reply.is_success, reply.text + (self._folder / "log").read_text()
        return reply

    def _lay_out(self):
        shared, pages = self._root / "usr/share", self._folder / "webapp"
        skipped = shutil.ignore_patterns("config.json", "fonts", "*.map")
        shutil.copytree(shared / "glewlwyd/webapp", pages, ignore=skipped)
        shutil.copy(shared / "glewlwyd/templates/config.json", pages)
        (self._folder / "none").mkdir()
        with closing(sqlite3.connect(self._folder / "state.sqlite")) as database:
            schema = (shared / "dbconfig-common/data/glewlwyd/install/sqlite3").read_text()
            database.executescript(f"PRAGMA synchronous=OFF; {schema}")
        places = {"folder": self._folder, "modules": self._root / "usr/lib/glewlwyd"}
        text = _CONFIGURATION.format(port=self._port, url=self.url, **places)
        (self._folder / "conf").write_text(text)

    def _set_up(self):
        deadline = time.monotonic() + 60
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                self._admin.get("/")
                break
            time.sleep(0.05)
        assert self._process.poll() is None, (self._folder / "log").read_text()
        self._call("POST", "/auth/", username="admin", password="password")  # of a new database
        users = self._call("GET", "/mod/user/database").json()
        users["parameters"]["data-format"]["groups"] = {"read": True, "write": True}
        self._call("PUT", "/mod/user/database", **users)
        self._call("PUT", "/mod/user/database/reset")
        self._call(
            "POST", "/scope/", name="veilstat", display_name="Veilstat", password_required=True
        )
        self._call("POST", "/mod/plugin/", **self._plugin())

    def _plugin(self):
        key = rsa.generate_private_key(65537, 2048)
        private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        public = key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
        parameters = {
            "iss": self.issuer,
            "jwt-type": "rsa",
            "jwt-key-size": "256",
            "key": private.decode(),
            "cert": public.decode(),
            "jwks-show": True,
            "subject-type": "public",
            "access-token-duration": 3600,
            "refresh-token-duration": 3600,
            "code-duration": 600,
            "refresh-token-one-use": "always",
            "auth-type-code-enabled": True,
            "auth-type-refresh-enabled": True,
            "auth-type-device-enabled": True,
            "device-authorization-expiration": 120,
            "device-authorization-interval": 1,
            "pkce-allowed": True,
            "pkce-required": True,
            "resource-allowed": True,
            "resource-scope": {"veilstat": [_AUDIENCE]},
            "allowed-scope": ["openid", "veilstat"],
            "additional-parameters": [
                {"user-parameter": "username", "token-parameter": "preferred_username"},
                {"user-parameter": "groups", "token-parameter": "groups"},
            ],
        }
        return {"module": "oidc", "name": "oidc", "display_name": "OIDC", "parameters": parameters}
