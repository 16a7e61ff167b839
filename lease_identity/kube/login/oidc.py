"""The `oidc` auth-provider: an ID token, renewed with a refresh token.

The `kubernetes` package does not verify the issuer's certificate unless it is given a CA.
"""

import json
import os
import sys
import tempfile
import time
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus

import aiohttp
import yaml
from yarl import URL

from lease_identity.kube.errors import ApiError, describe
from lease_identity.kube.login.credentials import basic_authorization, read_source
from lease_identity.kube.login.grants import LONGEST_HEAD_START, Grant
from lease_identity.kube.login.jwt import claims_of
from lease_identity.kube.login.kubeconfig import Section, load_kubeconfig
from lease_identity.kube.login.proxy import proxy_from_environment
from lease_identity.kube.login.tls import make_context
from lease_identity.runtime.settings import SettingError
from lease_identity.runtime.threads import run_loop

TIME_LIMIT = 30.0
_TOKEN_KEYS = ("id-token", "refresh-token")


class OidcProvider:
    name = "the OIDC login"

    def __init__(self, user_name: str, config: Section) -> None:
        for key in ("idp-issuer-url", "client-id"):
            if not config.text(key):
                raise config.error(f"the oidc auth-provider has no {key}; add it")
        self._user_name = user_name
        self._config = config
        self._authority = config.file_or_data("idp-certificate-authority")
        self._saved = {key: config.text(key) for key in _TOKEN_KEYS}
        self._tokens = self._saved
        self._handed_out = ""

    def fetch(self) -> Grant:
        self._adopt_saved_tokens()
        token = self._tokens["id-token"]
        left = _expiry(token) - time.time()
        if self._tokens["refresh-token"]:
            if token == self._handed_out or left < LONGEST_HEAD_START:
                self._refresh(keep_on_failure=token != self._handed_out and left > 0)
        elif left <= 0:
            raise ApiError("has no valid id-token and no refresh-token; log in again")
        self._handed_out = self._tokens["id-token"]
        return Grant(self._handed_out, expires=_expiry(self._handed_out))

    def _adopt_saved_tokens(self) -> None:
        """kubectl may have used up our refresh token, and saved the next one."""
        with suppress(SettingError, KeyError):
            if not self._config.file.is_file():  # A pipe can be read only once.
                return
            user = load_kubeconfig(self._config.file).users[self._user_name]
            config = user.section("auth-provider").section("config")
            saved = {key: config.text(key) for key in _TOKEN_KEYS}
            if saved != self._saved:
                self._saved = self._tokens = saved

    def _refresh(self, *, keep_on_failure: bool) -> None:
        try:
            reply = run_loop(self._ask_issuer)
        except ApiError:
            if keep_on_failure:
                return
            raise
        if not reply.get("id_token"):
            raise ApiError("got no id_token from the issuer; log in again with scope openid")
        self._tokens = {
            "id-token": str(reply["id_token"]),
            "refresh-token": str(reply.get("refresh_token") or self._tokens["refresh-token"]),
        }
        # A refresh token may work only once, so save the new one for kubectl, if we can write.
        with suppress(OSError, ValueError, yaml.YAMLError):
            self._saved = self._saved | _rewrite(self._config.file, self._saved, self._tokens)

    async def _ask_issuer(self) -> dict[str, Any]:
        issuer = self._config.text("idp-issuer-url").rstrip("/")
        client, secret = self._config.text("client-id"), self._config.text("client-secret")
        form = {"grant_type": "refresh_token", "refresh_token": self._tokens["refresh-token"]}
        discovery = await self._request("GET", f"{issuer}/.well-known/openid-configuration")
        endpoint = discovery.get("token_endpoint", "")
        try:
            header = basic_authorization(quote_plus(client), quote_plus(secret))
            return await self._request(
                "POST", endpoint, data=form, headers={"Authorization": header}
            )
        except ApiError as refusal:
            if refusal.status is None:
                raise
        # As in Go: some issuers need the client id in the form, not in a header.
        form |= {"client_id": client} | ({"client_secret": secret} if secret else {})
        return await self._request("POST", endpoint, data=form)

    async def _request(self, method: str, url: str, **options: Any) -> dict[str, Any]:
        tls = make_context(read_source(self._authority, "idp-certificate-authority"))
        try:
            async with aiohttp.request(
                method,
                url,
                ssl=tls,
                proxy=proxy_from_environment(URL(url)),
                timeout=aiohttp.ClientTimeout(total=TIME_LIMIT),
                allow_redirects=method == "GET",
                **options,
            ) as reply:
                if reply.status == 200:
                    return dict(json.loads(await reply.read()))
        except (aiohttp.ClientError, OSError) as failure:
            raise ApiError(f"cannot reach the issuer: {describe(failure)}") from None
        except (ValueError, TypeError):
            raise ApiError("got no JSON from the issuer; check idp-issuer-url") from None
        raise ApiError(f"got status {reply.status} from the issuer; log in again", reply.status)


def _expiry(token: str) -> float:
    try:
        return float(claims_of(token)["exp"])
    except (ValueError, LookupError, TypeError):
        return 0.0


def _rewrite(file: Path, old: dict[str, str], new: dict[str, str]) -> dict[str, str]:
    """Replace the tokens in the file and return the new ones. Comments and layout are kept."""
    if not file.is_file() or not os.access(file, os.W_OK):
        return {}
    file = file.resolve()
    raw = file.read_bytes()
    text = raw.decode(json.detect_encoding(raw))
    scalars = [token for token in yaml.scan(text) if isinstance(token, yaml.ScalarToken)]
    written = {}
    for key, value in reversed(list(pairwise(scalars))):
        if value.value and old.get(key.value) == value.value:
            start, end = value.start_mark.index, value.end_mark.index
            end = start + len(text[start:end].rstrip())
            text = text[:start] + json.dumps(new[key.value]) + text[end:]
            written[key.value] = new[key.value]
    with tempfile.TemporaryDirectory(dir=file.parent) as private:
        draft = Path(private, file.name)
        draft.write_bytes(text.encode())
        before = file.stat()
        draft.chmod(before.st_mode)
        if sys.platform != "win32":  # Keep the file's owner, also under sudo.
            os.chown(draft, before.st_uid, before.st_gid)
        draft.replace(file)
    return written
