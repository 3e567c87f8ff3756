"""A proxy before a real Redis. Like those that share connections, it passes a pipeline on one command at a time."""

import asyncio
from contextlib import asynccontextmanager, closing, suppress


async def _read(reader):
    """One RESP2 value: a list for an array, and else its bytes on the wire."""
    line = await reader.readuntil(b"\r\n")
    if line[:1] == b"*" and int(line[1:]) >= 0:
        return [await _read(reader) for _ in range(int(line[1:]))]
    if line[:1] == b"$" and int(line[1:]) >= 0:
        return line + await reader.readexactly(int(line[1:]) + 2)
    return line


def _wire(value):
    return b"*%d\r\n%b" % (len(value), b"".join(map(_wire, value))) if isinstance(value, list) else value


@asynccontextmanager
async def proxy(server, before=lambda command: None, after=lambda reply: reply):
    """Yields its URL. `before` gets each command's name and may answer in the server's place; `after` edits replies."""
    relays = []

    async def relay(reader, writer):
        relays.append(asyncio.current_task())
        from_server, to_server = await asyncio.open_connection("127.0.0.1", server.port)
        with closing(writer), closing(to_server), suppress(asyncio.IncompleteReadError, ConnectionError):
            while command := await _read(reader):
                if not (reply := before(command[0].split()[1].decode())):
                    to_server.write(_wire(command))
                    reply = after(await _read(from_server))
                writer.write(_wire(reply))

    async with await asyncio.start_server(relay, "127.0.0.1") as listener:
        yield f"redis://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        await asyncio.gather(*relays)
