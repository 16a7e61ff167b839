"""Ask the apiserver who we are: through a Connection, or through kubectl for comparison."""

import asyncio
import json
import subprocess

from lease_identity.kube.connection import Connection

REVIEW_PATH = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
REVIEW = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}


class Client:
    """A Connection with an event loop of its own, for tests that are not async."""

    def __init__(self, cluster, **options) -> None:
        self.cluster = cluster
        self.connection = Connection(cluster, **options)
        self._runner = asyncio.Runner()

    def run(self, coroutine, timeout: float = 20):
        return self._runner.run(asyncio.wait_for(coroutine, timeout))

    def user_info(self, timeout: float = 20) -> dict:
        return self.run(user_info(self.connection), timeout)

    def user(self, timeout: float = 20) -> str | int:
        """The user's name, or the status of a refusal."""
        return self.user_info(timeout)["username"]

    def close(self) -> None:
        self.run(self.connection.close())
        self._runner.close()


async def user_info(connection: Connection, path: str = REVIEW_PATH) -> dict:
    async with connection.request("POST", path, REVIEW) as reply:
        body = await reply.json()
        return body["status"]["userInfo"] if reply.ok else {"username": body["code"]}


def kubectl_user_info(kubectl, kubeconfig=None, context=None) -> dict | None:
    """None if kubectl fails."""
    flags = [f"--kubeconfig={kubeconfig or ''}", f"--context={context or ''}"]
    result = subprocess.run(
        [kubectl, *flags, "auth", "whoami", "-o", "json"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=60,
    )
    print("kubectl:", result.stderr)
    return None if result.returncode else json.loads(result.stdout)["status"]["userInfo"]
