"""A small OpenID Connect provider on loopback, which signs whatever a test asks it to."""

import json
import secrets
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import jwt
from cryptography.hazmat.primitives.asymmetric import ec
from jwt.utils import base64url_encode

AUDIENCE, CLIENT_ID = "veilstat-api", "veilstat"


def new_signing_key():
    return ec.generate_private_key(ec.SECP256R1())


def as_jwk(key, key_id, algorithm="ES256", **fields):
    described = jwt.get_algorithm_by_name(algorithm).to_jwk(key, as_dict=True)
    return described | {"kid": key_id} | fields


class SmallProvider:
    """`calls` counts requests by path. Each waits for `may_answer`, and fails while `is_down`."""

    def __init__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.discovery = {
            "issuer": self.url,
            "jwks_uri": f"{self.url}/keys",
            "authorization_endpoint": f"{self.url}/authorize",
            "token_endpoint": f"{self.url}/token",
            "device_authorization_endpoint": f"{self.url}/device",
            "revocation_endpoint": f"{self.url}/revoke",
        }
        self.calls, self.is_down, self.may_answer = Counter(), False, threading.Event()
        self.may_answer.set()
        self.published, self.refresh_tokens = [], {}
        self.device_replies = []
        """For successive polls: an error's code, or the claims of the person who has agreed."""
        self.rotate()

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02]).start()
        return self

    def __exit__(self, *_):
        self.may_answer.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def settings(self):
        roles = {f"{role}s": role for role in ("admin", "curator", "analyst")}
        return {
            "oidc_issuer": self.url,
            "oidc_audience": AUDIENCE,
            "oidc_client_id": CLIENT_ID,
            "oidc_roles": json.dumps(roles),
        }

    def rotate(self):
        self.key, self.key_id = new_signing_key(), secrets.token_hex(4)
        self.published.append(as_jwk(self.key.public_key(), self.key_id))

    def token(self, sub="somebody", *, key=None, algorithm="ES256", header=None, **claims):
        """A claim or a header that is given as None is left out."""
        usual = {"iss": self.url, "aud": AUDIENCE, "exp": time.time() + 3600, "sub": sub}
        payload = _present(usual | {"jti": secrets.token_hex(4)} | claims)
        headers = _present({"alg": algorithm, "kid": self.key_id} | (header or {}))
        signed = b".".join(base64url_encode(json.dumps(p).encode()) for p in (headers, payload))
        signature = jwt.get_algorithm_by_name(algorithm).sign(signed, key or self.key)
        return (signed + b"." + base64url_encode(signature)).decode()

    def grant(self, claims):
        """Tokens, of which the refresh token is good for one use."""
        self.refresh_tokens[refresh_token := secrets.token_hex(8)] = claims
        token = self.token(**claims)
        return {"access_token": token, "refresh_token": refresh_token, "expires_in": 3600}

    def answer(self, path, form):
        match path, form.get("grant_type"):
            case "/.well-known/openid-configuration", _:
                return self.discovery
            case "/keys", _:
                return {"keys": self.published}
            case _ if form.get("client_id") != CLIENT_ID:
                return {"error": "invalid_client"}
            case "/device", _:
                codes = {"device_code": "device", "user_code": "ABCD-EFGH"}
                return codes | {"verification_uri": f"{self.url}/confirm", "interval": 0.01}
            case "/revoke", _:
                del self.refresh_tokens[form["token"]]
                return {}
            case "/token", "refresh_token":
                outcome = self.refresh_tokens.pop(form["refresh_token"], "invalid_grant")
            case _:
                outcome = self.device_replies.pop(0) if self.device_replies else "expired_token"
        return {"error": outcome} if isinstance(outcome, str) else self.grant(outcome)


def _present(fields):
    return {name: value for name, value in fields.items() if value is not None}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        provider = self.server.provider
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()))
        provider.calls[self.path] += 1
        provider.may_answer.wait(60)
        reply = {} if provider.is_down else provider.answer(self.path, form)
        self.send_response(503 if provider.is_down else 400 if "error" in reply else 200)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass
