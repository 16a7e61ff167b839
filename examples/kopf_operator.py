"""A kopf operator whose replicas each hold a Lease. Start a few, and then look at them:

kopf run examples/kopf_operator.py --standalone --namespace default
lease-identity status --group greeter
"""

import kopf

import lease_identity.operator

membership = lease_identity.operator.install(group="greeter")


@kopf.on.event("configmaps")
def greet(name: str | None, logger: kopf.Logger, **_: object) -> None:
    logger.info("%s says hello to %s", membership.identity.name, name)
