"""Which Kubernetes releases a `version` stands for."""

# Without a version, a range is used, because each platform has its own set of builds.
_OLDEST_DEFAULT = (1, 30)
_NEXT_MAJOR = (2,)

Release = tuple[int, ...]


def parse(version: str) -> Release:
    return tuple(map(int, version.split(".")))


def show(release: Release) -> str:
    return ".".join(map(str, release))


def matches(release: Release, version: str | None) -> bool:
    if version is None:
        return _OLDEST_DEFAULT <= release < _NEXT_MAJOR
    wanted = parse(version)
    return release[: len(wanted)] == wanted


def as_range(version: str | None) -> str:
    """The same rule as `matches`, in conda's notation."""
    return f"{version}.*" if version else f">={show(_OLDEST_DEFAULT)},<{show(_NEXT_MAJOR)}"
