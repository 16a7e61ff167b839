"""kubectl's flags that replace a part of the kubeconfig."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from lease_identity.kube.login.kubeconfig import Section
from lease_identity.runtime.settings import SettingError
from lease_identity.runtime.text import is_file_content, printable

_IMPERSONATION = ("as", "as-uid", "as-groups", "as-user-extra")
_AUTHORITY = ("certificate-authority", "certificate-authority-data", "insecure-skip-tls-verify")


@dataclass(frozen=True, kw_only=True)
class Overrides:
    cluster: str | None = None
    user: str | None = None
    server: str | None = None
    certificate_authority: str | None = None
    insecure_skip_tls_verify: bool = False
    token: str | None = field(default=None, repr=False)
    as_user: str | None = None
    as_groups: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        # An empty value is often a shell variable that is not set. Ignoring it would use other
        # credentials, or another cluster, than the user thinks.
        texts = {"server": self.server, "token": self.token, "as": self.as_user}
        texts |= {"user": self.user, "cluster": self.cluster}
        for setting, text in [*texts.items(), *(("as_group", each) for each in self.as_groups)]:
            if text is not None and not (text.strip() and text.strip().isprintable()):
                raise SettingError(setting, "use one line of text that is not empty")
        if self.certificate_authority and is_file_content(self.certificate_authority):
            raise SettingError("certificate_authority", "it has content instead of a path")
        if self.certificate_authority and self.insecure_skip_tls_verify:
            raise SettingError("certificate_authority", "remove it, or --insecure-skip-tls-verify")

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
                raise SettingError("as_group", "this needs a user; add --as")
            values["as-groups"] = [group.strip() for group in self.as_groups]
        return replace(user, values=values)


NO_OVERRIDES = Overrides()


def _without(values: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in keys}
