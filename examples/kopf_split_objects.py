"""A kopf operator whose replicas split the ConfigMaps. Start several, and stop some.

    kopf run examples/kopf_split_objects.py --standalone --namespace default

Every replica sees every object, but handles only its own. kopf sends no event when the owner of an
object changes, so a task handles the objects that this replica has gained.
"""

import asyncio

import kopf

import lease_identity.operator

Entry = tuple[str, dict[str, str]]  # The name and the data.

membership = lease_identity.operator.install(group="splitter", renew_interval="1s")


def reconcile(uid: str, name: str, data: dict[str, str], logger: kopf.Logger) -> None:
    """The operator's real work. It must be safe to repeat, even if the object is gone."""
    if membership.group.owns(uid):
        logger.info("reconciled %s: %s", name, data)


@kopf.index("configmaps")
async def config_maps(uid: str, name: str, body: kopf.Body, **_: object) -> dict[str, Entry]:
    return {uid: (name, body.get("data", {}))}


@kopf.on.event("configmaps")
async def changed(
    type: str | None, uid: str, name: str, body: kopf.Body, logger: kopf.Logger, **_: object
) -> None:
    if type != "DELETED":
        reconcile(uid, name, body.get("data", {}), logger)


@kopf.on.startup()
async def start(
    config_maps: kopf.Index[str, Entry], memo: kopf.Memo, logger: kopf.Logger, **_: object
) -> None:
    async def pick_up() -> None:
        # All of ours, not only the new ones: we may have skipped events while we owned nothing.
        async for _ in membership.group.ownership_changes():
            for uid, ((name, data),) in config_maps.items():
                try:
                    reconcile(uid, name, data, logger)
                except Exception:  # If this task ended, we would keep keys and not serve them.
                    logger.exception("cannot reconcile %s", name)

    memo.pick_up = asyncio.create_task(pick_up())  # It ends when the operator stops.
