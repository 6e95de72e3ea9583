"""Serve the console on loopback."""

import asyncio
import socket
from pathlib import Path

import uvicorn

from stenope.console.api import build_app
from stenope.console.guard import LOOPBACK, Guard
from stenope.console.session import ConsoleSession
from stenope.model.errors import InputError


class ConsoleServer(uvicorn.Server):
    """A rig's console, which is listening as soon as it is made. Port 0 is any free one."""

    def __init__(self, rig_file: Path, session: Path, port: int = 0) -> None:
        self.console = ConsoleSession(rig_file, session)
        try:
            self._listener = socket.create_server((LOOPBACK, port))
        except OSError as error:
            raise InputError(
                f"Port {port} cannot be used: another program may have it. "
                "Choose another, or leave `port` out."
            ) from error
        self.guard = Guard(build_app(self.console), self._listener.getsockname()[1])
        # No log of requests is kept, since every address holds the token.
        super().__init__(
            uvicorn.Config(
                self.guard,
                lifespan="off",
                ws="none",
                proxy_headers=False,
                access_log=False,
                log_config=None,
            )
        )

    def serve_until_stopped(self) -> None:
        """Open the rig and serve, until Ctrl-C or ``should_exit``."""
        self.console.connect()
        self.run([self._listener])

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Halt the rail at once, and close the rig when no request can begin another job."""
        try:
            await asyncio.gather(asyncio.to_thread(self.console.stop), super().shutdown(sockets))
        finally:
            await asyncio.to_thread(self.console.close)
