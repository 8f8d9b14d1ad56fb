"""tls.py HOST:PORT: puts TLS in front of a server, with cert.pem and key.pem, and prints its port."""

import asyncio
import socket
import ssl
import sys


async def carry(source, sink):
    try:
        while chunk := await source.read(4096):
            sink.write(chunk)
            await sink.drain()
    finally:
        sink.close()


async def serve(asked, answers):
    answered, asks = await asyncio.open_connection(*sys.argv[1].split(":"))
    await asyncio.gather(carry(asked, asks), carry(answered, answers), return_exceptions=True)


async def main():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("cert.pem", "key.pem")
    listener = socket.socket()
    # Small segments and little room, so that the client's writes are often cut short.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1400)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16384)
    listener.bind(("127.0.0.1", 0))
    server = await asyncio.start_server(serve, sock=listener, ssl=context)
    print(listener.getsockname()[1], flush=True)
    await server.serve_forever()


asyncio.run(main())
