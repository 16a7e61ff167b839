"""Who writes, in the words of the policy of the ClusterRole lease-identity-holder."""

import base64
import json


def writer_of(authorization: str, namespace: str) -> str | None:
    """`ACCOUNT:POD`, if the `Authorization` header has a token that is bound to a pod.

    Each name has its namespace in front, if that is not `namespace`. The token's signature is not
    checked here: the policy compares the result with what the apiserver has verified.
    """
    try:
        claims = json.loads(base64.urlsafe_b64decode(authorization.split(".")[1] + "=="))
        bound = claims["kubernetes.io"]
        home = "" if bound["namespace"] == namespace else bound["namespace"] + "/"
        return ":".join(home + bound[key]["name"] for key in ("serviceaccount", "pod"))
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
