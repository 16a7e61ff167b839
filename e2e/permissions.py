"""What RBAC really lets a ServiceAccount do."""

import json
import subprocess

Permission = tuple[str, str, str]


def granted(account_namespace: str, account: str, within: str) -> set[Permission]:
    """Each (API group, resource, verb) that this account has and an unbound account does not."""
    prefix = f"system:serviceaccount:{account_namespace}"
    return _permissions(f"{prefix}:{account}", within) - _permissions(f"{prefix}:unbound", within)


def on_leases(*verbs: str) -> set[Permission]:
    return {("coordination.k8s.io", "leases", verb) for verb in verbs}


def _permissions(user: str, namespace: str) -> set[Permission]:
    path = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews"
    review = {
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SelfSubjectRulesReview",
        "spec": {"namespace": namespace},
    }
    reply = subprocess.check_output(
        ["kubectl", "create", f"--as={user}", f"--raw={path}", "--filename=-"],
        input=json.dumps(review).encode(),
    )
    return {
        (group, resource, verb)
        for rule in json.loads(reply)["status"]["resourceRules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }
