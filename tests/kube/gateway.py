"""A TLS gateway in front of the real apiserver. It presents any certificate, however weak."""

import asyncio
import ssl
import threading
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress


@contextmanager
def gateway(plane, pair, folder, *, clients=None, ciphers=None):
    """Gives its URL. With the authority `clients`, it demands a client certificate."""
    file = folder / "gateway.pem"
    file.write_text("".join(pair))
    front = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    front.set_ciphers(f"{ciphers or 'DEFAULT'}:@SECLEVEL=0")
    front.load_cert_chain(file)
    if ciphers:
        front.maximum_version = ssl.TLSVersion.TLSv1_2
    if clients:
        front.verify_mode = ssl.CERT_REQUIRED
        front.load_verify_locations(cadata=clients.pem)
    back = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    back.load_verify_locations(plane.ca_file)
    port, stop = Future(), Future()

    async def relay(reader, writer):
        upstream = await asyncio.open_connection("127.0.0.1", plane.apiserver.port, ssl=back)
        with suppress(asyncio.CancelledError):  # asyncio would log it.
            await asyncio.gather(_copy(reader, upstream[1]), _copy(upstream[0], writer))

    async def serve():
        with closing(await asyncio.start_server(relay, "127.0.0.1", 0, ssl=front)) as server:
            port.set_result(server.sockets[0].getsockname()[1])
            await asyncio.wrap_future(stop)

    thread = threading.Thread(target=asyncio.run, args=(serve(),), daemon=True)
    thread.start()
    try:
        yield f"https://127.0.0.1:{port.result(30)}"
    finally:
        stop.set_result(None)
        thread.join()


async def _copy(reader, writer) -> None:
    with closing(writer), suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
