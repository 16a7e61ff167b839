import pytest

from lease_identity.pods.rules.workloads import group_of_pods

SHIPPED = "kube-apiserver"


def variable(name, **source):
    return {"name": f"LEASE_IDENTITY_{name}", **source}


WEB = variable("GROUP", value="web")
ELSEWHERE = {"configMapKeyRef": {"name": "settings", "key": "key"}}


@pytest.mark.parametrize(
    ("container", "group"),
    [
        ({"args": ["run"], "env": [variable("NAMESPACE", valueFrom=ELSEWHERE)]}, SHIPPED),
        ({"env": [variable("GROUP")]}, SHIPPED),
        ({"env": [variable("GROUP", value="old"), WEB]}, "web"),
        ({"env": [WEB], "args": ["run", "--group=db", "--watch-group=mail"]}, "db"),
        ({"command": ["lease-identity", "run", "--group", "db", "-n", "shop"]}, "db"),
        ({"env": [WEB], "envFrom": [{}]}, "web"),
        ({"envFrom": [{}]}, None),
        ({"env": [variable("GROUP", valueFrom=ELSEWHERE)]}, None),
        ({"args": ["run", "--group=$(TEAM)"]}, None),
        ({"args": ["run", "-n=mail"]}, None),
        ({"name": "another-program", "args": ["--group=db"]}, SHIPPED),
    ],
)
def test_the_group_is_the_one_that_its_pods_join(container, group):
    assert group_of_pods(SHIPPED, "shop", [{"name": "lease-identity"} | container]) == group


def test_a_label_that_the_user_chose_always_counts():
    assert group_of_pods("db", "shop", [{"name": "lease-identity", "env": [WEB]}]) == "db"
