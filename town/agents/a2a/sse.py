"""Reading server-sent events."""

from collections.abc import AsyncGenerator, AsyncIterator


async def event_data(chunks: AsyncIterator[bytes]) -> AsyncGenerator[bytes, None]:
    """The data of each whole event. Comments, names and ids are passed over."""
    line, data = bytearray(), list[bytes]()
    after_cr = False
    async for chunk in chunks:
        # A CRLF may be split between two chunks.
        for piece in (chunk.removeprefix(b"\n") if after_cr else chunk).splitlines(keepends=True):
            line += piece.rstrip(b"\r\n")
            if not piece.endswith((b"\r", b"\n")):
                break
            if line.startswith(b"data:"):
                data.append(bytes(line[5:].removeprefix(b" ")))
            elif not line and data:
                yield b"\n".join(data)
                data = []
            line.clear()
        after_cr = chunk.endswith(b"\r") if chunk else after_cr
