"""A kopf operator whose replicas split the ConfigMaps. Start several, and stop some.

    kopf run examples/kopf_split_objects.py --standalone --namespace default

Every replica sees every object, but handles only its own. kopf sends no event when the owner of an
object changes, so a task handles the objects that this replica has gained.
"""

import asyncio

import kopf

import lease_identity.operator

membership = lease_identity.operator.install(group="splitter", renew_interval="1s")


def reconcile(key: str, data: dict[str, str], logger: kopf.Logger) -> None:
    """The operator's real work. It must be safe to repeat."""
    if membership.group.owns(key):
        logger.info("reconciled %s: %s", key, data)


@kopf.index("configmaps")
async def config_maps(body: kopf.Body, **_: object) -> dict[str, dict[str, str]]:
    return {key_of(body): body.get("data", {})}


@kopf.on.event("configmaps")
async def changed(type: str | None, body: kopf.Body, logger: kopf.Logger, **_: object) -> None:
    if type != "DELETED":
        reconcile(key_of(body), body.get("data", {}), logger)


@kopf.on.startup()
async def start(
    config_maps: kopf.Index[str, dict[str, str]], memo: kopf.Memo, logger: kopf.Logger, **_: object
) -> None:
    async def pick_up() -> None:
        # All of ours, not only the new ones: we may have skipped events while we owned nothing.
        async for _ in membership.group.ownership_changes():
            for key, (data,) in config_maps.items():
                reconcile(key, data, logger)

    memo.pick_up = asyncio.create_task(pick_up())  # It ends when the operator stops.


def key_of(body: kopf.Body) -> str:
    return f"{body.metadata.namespace}/{body.metadata.name}"
