"""lease-identity as a kopf operator. `install()` adds it to an operator of your own."""

from lease_identity.runtime.installs import need

need(__name__, "kopf")

from lease_identity.operator.handlers import install  # noqa: E402
from lease_identity.operator.membership import Membership  # noqa: E402

__all__ = ["Membership", "install"]
