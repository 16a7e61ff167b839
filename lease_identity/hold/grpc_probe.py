"""The gRPC probe: one call of `grpc.health.v1.Health/Check`, on a plain HTTP/2 connection.

We do not use grpcio. It cannot skip verification, and its C core would add threads, fork handlers
and stderr output to a program that only imports our library.
"""

import asyncio
import ssl
import struct
from urllib.parse import unquote

import h2.connection
import h2.events
import h2.exceptions
from google.protobuf.message import DecodeError

# These have the same encoding as the two messages of the health protocol. Importing the real ones
# would conflict with a host program's own copy of health.proto.
from google.protobuf.wrappers_pb2 import Int32Value, StringValue

from lease_identity.hold.settings import ProbeTarget

_PREFIX = struct.Struct(">?I")  # Before each message: whether it is compressed, and its length.
_MOST_BYTES = 64 * 1024
_STREAM = 1
_SERVING = 1
_STATUSES = {0: "UNKNOWN", 2: "NOT_SERVING", 3: "SERVICE_UNKNOWN"}
_FAILURES = {"5": "it does not know this service", "12": "it does not serve grpc.health.v1"}
_NOT_GRPC = "its answer is not gRPC"


async def ask_grpc(target: ProbeTarget, tls: ssl.SSLContext | None) -> str | None:
    reader, writer = await asyncio.open_connection(target.host, target.port, ssl=tls)
    try:
        return await _call(_request(target), reader, writer)
    except (h2.exceptions.H2Error, DecodeError):
        return _NOT_GRPC
    finally:
        writer.transport.abort()  # A hung server would never finish a TLS shutdown.


def _request(target: ProbeTarget) -> h2.connection.H2Connection:
    message = StringValue(value=unquote(target.path.removeprefix("/"))).SerializeToString()
    headers = {
        ":method": "POST",
        ":scheme": "https" if target.scheme == "grpcs" else "http",
        ":authority": target.address,
        ":path": "/grpc.health.v1.Health/Check",
        "content-type": "application/grpc",
        "te": "trailers",
        "user-agent": "lease-identity-probe",
    }
    connection = h2.connection.H2Connection()
    connection.initiate_connection()
    connection.send_headers(_STREAM, list(headers.items()))
    connection.send_data(_STREAM, _PREFIX.pack(False, len(message)) + message, end_stream=True)
    return connection


async def _call(
    connection: h2.connection.H2Connection,
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
) -> str | None:
    headers: dict[str, str] = {}
    body = b""
    allowance = _MOST_BYTES
    while allowance:
        writer.write(connection.data_to_send())
        received = await reader.read(allowance)
        if not received:
            return "it closed the connection"
        allowance -= len(received)
        for event in connection.receive_data(received):
            match event:
                case h2.events.ResponseReceived() | h2.events.TrailersReceived():
                    headers |= {k.decode("latin1"): v.decode("latin1") for k, v in event.headers}
                case h2.events.DataReceived():
                    body += event.data
                case h2.events.StreamEnded():
                    connection.close_connection()
                    writer.write(connection.data_to_send())
                    return _judge(headers, body)
                case h2.events.StreamReset():
                    return "it reset the call"
    return _NOT_GRPC


def _judge(headers: dict[str, str], body: bytes) -> str | None:
    code = headers.get("grpc-status")
    if code is None:
        return f"{_NOT_GRPC} (HTTP {headers.get(':status')})"
    if code != "0":
        words = unquote(headers.get("grpc-message", "no message"))
        return _FAILURES.get(code, f"the call failed with status {code}: {words}")
    message = body[_PREFIX.size :]
    if body != _PREFIX.pack(False, len(message)) + message:
        return _NOT_GRPC
    status = Int32Value.FromString(message).value
    return None if status == _SERVING else f"it answered {_STATUSES.get(status, status)}"
