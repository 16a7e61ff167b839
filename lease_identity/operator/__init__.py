"""lease-identity as a kopf operator. `install()` adds it to an operator of your own."""

from lease_identity.operator.handlers import install
from lease_identity.operator.membership import Membership

__all__ = ["Membership", "install"]
