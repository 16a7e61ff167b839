"""What the platform decides about every sidecar. The chart's `injection` values say the same."""

import re
from collections.abc import Mapping, Sequence

from lease_identity.runtime.settings import (
    SettingError,
    Settings,
    at_commas,
    invalid,
    read_labels,
    setting,
    switch,
)
from lease_identity.runtime.text import quoted

OWN_FLAGS = re.compile(
    r"(^|\s)(-n|--(namespace|group|listen|pod|pod-uid|container|server-container|probe)(=|\s|$)"
    r"|--data(=|\s+)version=)"
)
_PULL_POLICIES = {name.lower(): name for name in ("IfNotPresent", "Always", "Never")}
_QUANTITY = re.compile(r"(\d+\.?\d*|\.\d+)([numkMGTPE]|[KMGTPE]i|[eE][-+]?\d+)?")


def _to_image(keyword: str, image: str) -> str:
    if not re.fullmatch(r"\w[-\w./:@]*", image.strip()) or "://" in image:
        raise invalid(keyword, image, "use REGISTRY/NAME:TAG")
    return image.strip()


def _no_image() -> str:
    raise SettingError("image", "it is missing; name the sidecar's image in your registry")


def _to_quantities(keyword: str, quantities: Mapping[str, str]) -> dict[str, str]:
    for name, amount in quantities.items():
        if name not in ("cpu", "memory", "ephemeral-storage") or not _QUANTITY.fullmatch(amount):
            raise invalid(keyword, f"{name}={amount}", "for example, use cpu=5m,memory=48Mi")
    return dict(quantities)


def _quantities(help: str, **default: str) -> dict[str, str]:
    quantities: dict[str, str] = setting(
        lambda keyword, given: default | _to_quantities(keyword, given),
        help,
        unset=default.copy,
        shown_default=",".join(f"{name}={amount}" for name, amount in default.items()),
        metavar="NAME=AMOUNT,…",
        repeat=at_commas,
        read=lambda keyword, texts: read_labels(keyword, at_commas(",".join(texts))),
    )
    return quantities


def _to_args(keyword: str, args: Sequence[str]) -> list[str]:
    if not args[0].startswith("-"):
        raise SettingError(
            keyword, f"{quoted(args[0])} is not a flag; for example, use --arg=--stats"
        )
    if own := OWN_FLAGS.search(" ".join(args)):
        raise SettingError(keyword, f"the injection sets {own[2].rstrip('= ')} itself")
    return [*args]


class InjectSettings(Settings):
    image: str = setting(
        _to_image, "The sidecar's image. You must set it.", unset=_no_image, metavar="IMAGE"
    )
    image_pull_policy: str = setting(
        lambda _, text: _PULL_POLICIES[text.lower()],
        "When the kubelet pulls that image.",
        default="IfNotPresent",
        choices=(*_PULL_POLICIES,),
    )
    requests: dict[str, str] = _quantities("The sidecar's requests.", cpu="5m", memory="48Mi")
    limits: dict[str, str] = _quantities("The sidecar's limits.", memory="128Mi")
    extra_args: list[str] = setting(
        _to_args,
        "One more argument for every sidecar, such as --arg=--log-format=json. "
        "You can repeat this flag. In the environment variable, separate them with spaces.",
        unset=list,
        metavar="ARG",
        flags=("--arg",),
        repeat=str.split,
    )
    in_place: bool = switch("Change the files, and print nothing.", "-i", "--in-place")
