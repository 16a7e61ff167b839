"""Choose the proxy by Go's rules. Python's rules do not support CIDR, and also proxy loopback."""

import ipaddress
import os
from contextlib import suppress

from yarl import URL

PROXY_FORM = "must look like http://host:port, https://host:port or socks5://host:port"


def parse_proxy(text: str) -> URL | None:
    with suppress(ValueError):
        url = URL(text.strip())
        if url.host and url.scheme in ("http", "https"):
            return url
        if url.host and url.scheme in ("socks5", "socks5h"):
            return url.with_scheme("socks5").with_port(url.port or 1080)
    return None


def proxy_from_environment(server: URL) -> URL | None:
    """Raises ValueError if the variable that applies is not valid."""
    name = f"{server.scheme.upper()}_PROXY"
    text = _variable(name)
    if not text or _is_exempt(server, _variable("NO_PROXY")):
        return None
    if proxy := parse_proxy(text if "://" in text else f"http://{text}"):
        return proxy
    raise ValueError(f"{name} {PROXY_FORM}")


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _is_exempt(server: URL, no_proxy: str) -> bool:
    host = server.raw_host or ""
    address = _address(host)
    if host == "localhost" or (address and address.is_loopback):
        return True
    for entry in no_proxy.lower().split(","):
        pattern, port = _split_port(entry.strip())
        if not pattern or port not in ("", str(server.port)):
            continue
        if entry.strip() == "*":
            return True
        if address:
            with suppress(ValueError):
                if address in ipaddress.ip_network(pattern, strict=False):
                    return True
        elif pattern.startswith((".", "*.")):
            if host.endswith(pattern.removeprefix("*")):
                return True
        elif host == pattern or host.endswith(f".{pattern}"):
            return True
    return False


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _split_port(entry: str) -> tuple[str, str]:
    if entry.count(":") == 1 or "]:" in entry:
        host, _, port = entry.rpartition(":")
        return host.strip("[]"), port
    return entry, ""
