"""Keeps the start and the end of a command's output, in bounded memory."""

import asyncio
from collections.abc import Callable

OUTPUT_BYTES_MAX = 64 << 10

# Kept beyond what is shown, so that a secret across a cut is still whole when it is redacted.
_MARGIN_BYTES = 128 << 10
_END_BYTES = OUTPUT_BYTES_MAX // 2 + _MARGIN_BYTES


class Capture:
    def __init__(self) -> None:
        self.size = 0
        self._kept = bytearray()

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        self._kept += chunk
        del self._kept[_END_BYTES:-_END_BYTES]

    async def drain(self, stream: asyncio.StreamReader) -> None:
        while chunk := await stream.read(1 << 16):
            self.add(chunk)

    def text(self, bytes_max: int, redact: Callable[[str], str] = str) -> str:
        def clean(part: bytearray) -> bytes:
            return redact(part.decode(errors="replace")).encode()

        if self.size > len(self._kept):
            head = clean(self._kept[:_END_BYTES])[:-_MARGIN_BYTES]
            tail = clean(self._kept[_END_BYTES:])[_MARGIN_BYTES:]
        else:
            head = tail = clean(self._kept)
            if len(head) <= bytes_max:
                return head.decode()
        cut = f"\n... cut here; there were {self.size} bytes in all ...\n"
        half = (bytes_max - len(cut)) // 2
        return head[:half].decode(errors="ignore") + cut + tail[-half:].decode(errors="ignore")


def shown(stdout: Capture, stderr: Capture, redact: Callable[[str], str]) -> tuple[str, str]:
    """Each stream may fill half of the limit, and what the other leaves of its half."""
    errors = stderr.text(OUTPUT_BYTES_MAX - min(stdout.size, OUTPUT_BYTES_MAX // 2), redact)
    room = max(OUTPUT_BYTES_MAX - len(errors.encode()), 1024)
    return stdout.text(room, redact), errors
