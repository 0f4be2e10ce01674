"""A loopback TCP proxy that can hold traffic up, or lose replies. Each runs in a process of its own.

    python proxy.py TARGET_PORT REQUEST_MARKER

It prints its port, and then takes a mode from each line of its input.
"""

import asyncio
import contextlib
import subprocess
import sys

# As a balancer may, it passes a hang-up on late. So only the deadline stops a request that was held up.
_HANG_UP_SECONDS = 0.3


class Proxy:
    """`marker` is in each request whose reply may be lost."""

    def __init__(self, target_port, marker):
        command = [sys.executable, "-I", __file__, str(target_port), marker]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.port = int(self._process.stdout.readline())

    @contextlib.contextmanager
    def during(self, mode):
        """In `hold` nothing passes, and all arrives afterwards. In `lose` a reply is dropped with its connection."""
        print(mode, file=self._process.stdin, flush=True)
        try:
            yield
        finally:
            print("pass", file=self._process.stdin, flush=True)

    def close(self):
        self._process.kill()
        self._process.communicate()


class _Relay:
    def __init__(self, target_port, marker):
        self._target_port = target_port
        self._marker = marker
        self._is_open = asyncio.Event()
        self._is_losing = False

    async def serve(self):
        self._is_open.set()
        server = await asyncio.start_server(self._connect, "127.0.0.1", 0)
        print(server.sockets[0].getsockname()[1], flush=True)
        while mode := (await asyncio.to_thread(sys.stdin.readline)).strip():
            self._is_losing = mode == "lose"
            (self._is_open.clear if mode == "hold" else self._is_open.set)()

    async def _connect(self, caller_reader, caller_writer):
        is_doomed = False

        async def requests():
            nonlocal is_doomed
            with contextlib.suppress(OSError):
                while data := await self._next(caller_reader):
                    is_doomed |= self._is_losing and self._marker in data
                    target_writer.write(data)
            await asyncio.sleep(_HANG_UP_SECONDS)
            target_writer.close()

        async def replies():
            with contextlib.suppress(OSError):
                while (data := await self._next(target_reader)) and not is_doomed:
                    caller_writer.write(data)
            caller_writer.close()

        with contextlib.closing(caller_writer), contextlib.suppress(OSError):
            target_reader, target_writer = await asyncio.open_connection("127.0.0.1", self._target_port)
            await asyncio.gather(requests(), replies())

    async def _next(self, reader):
        data = await reader.read(2**16)
        await self._is_open.wait()
        return data


if __name__ == "__main__":
    asyncio.run(_Relay(int(sys.argv[1]), sys.argv[2].encode()).serve())
