"""Hashing and writing a long stream on a second core."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

# The thread waits some milliseconds for the interpreter's lock after each call, so each must do much.
_CHUNK_BYTES = 4 << 20


class Spool:
    """Passes bytes to `consume` in order. A stream shorter than one chunk starts no thread.

    What `consume` raises comes out of a later `add` or `drain`. At most two chunks are held.
    """

    def __init__(self, consume: Callable[[memoryview], object]) -> None:
        self._consume = consume
        # Two buffers take turns, since fresh memory costs as much as the hashing does.
        self._filling, self._spare = bytearray(), bytearray()
        self._size = 0
        self._thread = ThreadPoolExecutor(1, "spool")
        self._in_hand: Future[None] | None = None

    def add(self, data: bytes) -> None:
        self._filling[self._size : self._size + len(data)] = data
        self._size += len(data)
        if self._size >= _CHUNK_BYTES:
            self._in_hand = self._thread.submit(self._pass_on, *self._take())

    def drain(self) -> None:
        """Return once all that was added has been consumed."""
        self._pass_on(*self._take())
        self._filling, self._spare = bytearray(), bytearray()

    def close(self) -> None:
        """Wait for the chunk in hand, and let the rest go."""
        self._thread.shutdown()

    def _take(self) -> tuple[bytearray, int]:
        if self._in_hand is not None:
            self._in_hand.result()
        chunk, size = self._filling, self._size
        self._filling, self._spare, self._size = self._spare, chunk, 0
        return chunk, size

    def _pass_on(self, chunk: bytearray, size: int) -> None:
        if size:
            with memoryview(chunk)[:size] as data:
                self._consume(data)
