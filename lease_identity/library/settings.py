"""The settings of each kind of instance, from those of its features."""

from lease_identity.collect.settings import CollectorSettings
from lease_identity.hold.settings import HolderSettings
from lease_identity.kube.settings import ClusterSettings
from lease_identity.ownership.settings import KeySettings, LenderSettings
from lease_identity.pods.settings import ExpectedSettings, PodSettings
from lease_identity.runtime.settings import SettingError, switch
from lease_identity.serve.settings import ServerSettings


class IdentitySettings(ClusterSettings, HolderSettings):
    pass


class SidecarSettings(IdentitySettings, LenderSettings, ServerSettings):
    def _check_together(self) -> None:
        super()._check_together()
        address = self.members_listen
        if self.take_keys and not (self.socket or (address and address.may_be_loopback)):
            raise SettingError(
                "take_keys",
                "the server could not claim them; add --members-listen 127.0.0.1:8082, or --socket",
            )


class CommandSettings(IdentitySettings, KeySettings, ServerSettings):
    pass


class ObserverSettings(ClusterSettings, ExpectedSettings, PodSettings, ServerSettings):
    def _check_together(self) -> None:
        super()._check_together()
        if self.pods and not self.scope.has_pods:
            problem = "pods belong to a group; remove this setting, or --selector and --apiservers"
            raise SettingError("pods", problem)


class OperatorSettings(
    IdentitySettings, CollectorSettings, ExpectedSettings, PodSettings, ServerSettings
):
    events: bool = switch(
        "Post a Kubernetes Event when a member goes down, comes back or is collected."
    )
