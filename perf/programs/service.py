"""An asyncio JSON service and ten of its clients, on loopback. Usage: service.py REQUESTS"""

import asyncio
import json
import sys

sessions = {}


async def serve(reader, writer):
    while line := await reader.readline():
        request = json.loads(line)
        history = sessions.setdefault(request["user"], [])
        history.append(request)
        writer.write(json.dumps({"recent": history[-5:]}).encode() + b"\n")
    writer.close()


async def ask(address, requests):
    reader, writer = await asyncio.open_connection(*address)
    for number in range(requests):
        writer.write(json.dumps({"user": f"user-{number % 100}", "items": list(range(20))}).encode() + b"\n")
        json.loads(await reader.readline())
    writer.close()
    await writer.wait_closed()


async def main():
    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        await asyncio.gather(*(ask(server.sockets[0].getsockname(), int(sys.argv[1]) // 10) for _ in range(10)))


asyncio.run(main())
