"""Applies kubectl's flags to the sections of a kubeconfig."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from lease_identity.kube.login.kubeconfig import Section
from lease_identity.kube.settings import KubectlSettings
from lease_identity.runtime.settings import SettingError
from lease_identity.runtime.text import printable

_IMPERSONATION = ("as", "as-uid", "as-groups", "as-user-extra")
_AUTHORITY = ("certificate-authority", "certificate-authority-data", "insecure-skip-tls-verify")


class Overrides(KubectlSettings):
    def choose(self, kind: str, sections: dict[str, Section], default: str) -> str:
        """The name of the "cluster" or the "user"."""
        name: str | None = getattr(self, kind)
        if name is not None and name not in sections:
            choices = printable(", ".join(sorted(sections)), 200) or "none"
            problem = f'the kubeconfig has no {kind} "{printable(name)}"; choose from: {choices}'
            raise SettingError(kind, problem)
        return name or default

    def of_cluster(self, cluster: Section) -> Section:
        values = dict(cluster.values)
        if self.server is not None:
            server = self.server.strip()
            values["server"] = server if "://" in server else f"https://{server}"
            values.pop("tls-server-name", None)  # As in kubectl: it belongs to the other server.
        if self.certificate_authority:
            path = Path(self.certificate_authority).expanduser().absolute()
            values = _without(values, _AUTHORITY) | {"certificate-authority": str(path)}
        elif self.insecure_skip_tls_verify:
            values = _without(values, _AUTHORITY) | {"insecure-skip-tls-verify": "true"}
        return replace(cluster, values=values)

    def of_user(self, user: Section) -> Section:
        values = dict(user.values)
        if self.token is not None:
            # The server would prefer a client certificate, and never look at the token.
            values = {key: values[key] for key in _IMPERSONATION if key in values}
            values["token"] = self.token
        if self.as_user is not None:
            values = _without(values, _IMPERSONATION) | {"as": self.as_user.strip()}
        if self.as_groups:
            if not values.get("as"):
                raise SettingError("as_groups", "this needs a user; add --as")
            values["as-groups"] = [group.strip() for group in self.as_groups]
        return replace(user, values=values)


NO_OVERRIDES = Overrides()


def _without(values: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in keys}
