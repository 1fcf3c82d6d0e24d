"""A name server by which every host leads to Town, each at a loopback address of its own."""

import ipaddress
import struct

from town.surround.seal.sandbox import LOCALHOST

_FIRST = ipaddress.IPv4Address("127.64.0.1")
_NAMES_MAX = 1 << 16
_HEADER_BYTES, _ADDRESS_RECORD = 12, b"\0\1"


class Names:
    def __init__(self) -> None:
        self._addresses: dict[str, ipaddress.IPv4Address] = {}
        self._names = {"127.0.0.1": LOCALHOST, "::1": LOCALHOST, "0.0.0.0": LOCALHOST, "::": LOCALHOST}

    def name_at(self, address: str) -> str:
        address = address.removeprefix("::ffff:")
        return self._names.get(address, address)

    def answer(self, query: bytes) -> bytes | None:
        """None if it is no question. Any but for an IPv4 address gets an empty answer."""
        labels, end = [], _HEADER_BYTES
        while end < len(query) and (length := query[end]):
            labels.append(query[end + 1 : end + 1 + length].decode("ascii", "replace").lower())
            end += 1 + length
        question = query[_HEADER_BYTES : end + 5]
        if len(query) < end + 5:
            return None
        is_address = question[-4:-2] == _ADDRESS_RECORD and len(self._addresses) < _NAMES_MAX
        header = query[:2] + struct.pack("!5H", 0x8580, 1, is_address, 0, 0)
        if not is_address:
            return header + question
        name = ".".join(labels)
        address = self._addresses.setdefault(name, _FIRST + len(self._addresses))
        self._names[str(address)] = name
        return header + question + struct.pack("!HHHIH", 0xC000 | _HEADER_BYTES, 1, 1, 60, 4) + address.packed
