"""A TCP listener with a connection limit, shared by the RTSP and VISCA servers."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from vptz.core.network.server_context import ServerContext

MAX_CONNECTIONS = 32
DISCONNECT_INTERVAL = 10.0  # seconds that a connection lasts with the `disconnects` quirk
CLOSE_TIMEOUT = 1.0  # seconds for a peer to receive the last reply
READ_LIMIT = 8192  # bytes that `StreamReader.readuntil` scans for a separator

ConnectionHandler = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]


class TcpListener:
    """Runs `handle_connection` for each peer. Peers above the limit receive `refusal`."""

    def __init__(
        self, context: ServerContext, handle_connection: ConnectionHandler, refusal: bytes = b""
    ) -> None:
        self._context, self._handle_connection, self._refusal = context, handle_connection, refusal
        self._server: asyncio.Server | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._writers: set[asyncio.StreamWriter] = set()

    async def start(self, port: int) -> int:
        """Listen on `port`, or on a free port if it is 0, and return the port."""
        self._server = await asyncio.start_server(
            self._accept_connection, self._context.host, port, limit=READ_LIMIT
        )
        return self._server.sockets[0].getsockname()[1]

    async def close(self) -> None:
        if self._server:
            self._server.close()
        for writer in self._writers:
            writer.transport.abort()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _accept_connection(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        if len(self._writers) >= MAX_CONNECTIONS or not writer.get_extra_info("peername"):
            writer.write(self._refusal)
            writer.close()
            return
        self._writers.add(writer)
        task = asyncio.create_task(self._run_connection(reader, writer))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _run_connection(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        lifetime = DISCONNECT_INTERVAL if "disconnects" in self._context.quirks else None
        try:
            with suppress(OSError, EOFError):  # OSError includes TimeoutError
                async with asyncio.timeout(lifetime):
                    await self._handle_connection(reader, writer)
                # Closing with unread input resets the connection, which discards the last reply.
                writer.write_eof()
                async with asyncio.timeout(CLOSE_TIMEOUT):
                    while await reader.read(READ_LIMIT):
                        pass
        finally:
            self._writers.discard(writer)
            writer.transport.abort()
