"""Where in a run's log each finished message is, in twelve bytes a message.

An id is used once in a run, so every one must be remembered. The rest of a finished message is needed only
if its send or its ack comes again, and is then read from the log. Ids are kept as 48 bits of hash: 16 choose
a bucket, and 32 start a record. So a match is only a lead, which the log confirms.
"""

from collections.abc import Iterable
from struct import Struct
from zlib import crc32

Archive = dict[int, bytearray]
Place = tuple[int, int]
"""The numbers of the entries that accepted a message and finished it."""

_BUCKET_MASK = 0xFFFF
_RECORD = Struct(">III")


def add_to_archive(archive: Archive, messages: Iterable[tuple[str, int]], finished_in: int) -> None:
    """Each message is an id, and the entry that accepted it."""
    pack = _RECORD.pack
    for message_id, accepted_in in messages:
        data = message_id.encode()
        record = pack(crc32(data[::-1]), accepted_in, finished_in)
        try:
            archive[crc32(data) & _BUCKET_MASK] += record
        except KeyError:
            archive[crc32(data) & _BUCKET_MASK] = bytearray(record)


def search_archive(archive: Archive, message_ids: Iterable[str]) -> dict[str, list[Place]]:
    """The ids that may be there, each with its possible places, oldest first."""
    leads = {}
    for message_id in message_ids:
        data = message_id.encode()
        bucket = archive.get(crc32(data) & _BUCKET_MASK)
        if bucket and (mark := crc32(data[::-1])).to_bytes(4) in bucket:
            leads[message_id] = [record[1:] for record in _RECORD.iter_unpack(bucket) if record[0] == mark]
    return leads
