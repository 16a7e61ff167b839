"""kopf's peering pauses replicas. One that is paused would keep its keys, and not serve them."""

import kopf

from lease_identity.runtime.logs import log

WHY_NOT = "a replica that kopf's peering has paused would keep its keys, and never serve them"


def turn_off(settings: kopf.OperatorSettings) -> None:
    """By default, kopf uses peering if the cluster has it. To ask for it is an error."""
    peering = settings.peering
    if peering.standalone:
        return
    if peering.mandatory or peering.priority:
        raise kopf.PermanentError(
            f"this operator takes keys, and cannot use peering: {WHY_NOT}; "
            "remove --peering, --priority and --dev, and run it with --standalone"
        )
    peering.standalone = True
    line = "kopf's peering is off, as with --standalone, because this operator takes keys"
    log.info(line, extra={"event": "peering_off"})
