"""A kopf operator whose replicas split the ConfigMaps. Start several, and stop some.

    kopf run examples/kopf_split_objects.py --standalone --namespace default

It handles the ConfigMaps that have the label `split`. Each change is handled by one replica.
"""

import asyncio

import kopf

import lease_identity.operator

membership = lease_identity.operator.install(group="splitter", renew_interval="1s")


@kopf.on.create("configmaps", labels={"split": kopf.PRESENT})
@kopf.on.update("configmaps", labels={"split": kopf.PRESENT})
@membership.sharded
async def reconcile(name: str, body: kopf.Body, logger: kopf.Logger, **_: object) -> None:
    """After a crash, the next owner runs it again. So it must be safe to repeat."""
    await asyncio.sleep(0.1)  # The real work. The object stays ours until it is done.
    logger.info("reconciled %s: %s", name, body.get("data", {}))
