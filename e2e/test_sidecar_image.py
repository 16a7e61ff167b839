"""What the Dockerfile's target `sidecar` contains, seen from inside a pod."""

from e2e.kubectl import kubectl
from e2e.waiting import wait_for

INSPECT = """
du -sk /opt/lease-identity
find / -xdev ! -type d '(' -path '*/bin/*' -o -name '*.whl' -o -name __main__.py ')' 2>/dev/null |
    grep -E '/(pip|ensurepip|uv|apt|dpkg|apk)([-0-9./].*)?$' | grep -v '^/var/lib/dpkg/'
lease-identity --version
"""


def test_the_sidecar_image_is_small_and_has_no_package_manager() -> None:
    pod = ["--namespace=default", "pod/inspect"]
    image = ["--image=lease-identity:dev-sidecar", "--image-pull-policy=Never", "--restart=Never"]
    kubectl("run", "--namespace=default", "inspect", *image, "--command", "--", "sh", "-c", INSPECT)
    try:
        wait_for(lambda: kubectl("get", *pod, "--output=jsonpath={.status.phase}"), "Succeeded")
        size, *package_managers, version = kubectl("logs", *pod).splitlines()
    finally:
        kubectl("delete", *pod)
    assert int(size.split()[0]) * 1024 <= 55e6
    assert package_managers == []
    assert version.startswith("lease-identity 0.")
