"""The append log. An input names a first record, may mend checksums, and has the file."""

import struct
from contextlib import closing

from blake3 import blake3

from sion.store.files import StoreError
from sion.store.log import FIRST_RECORD, FRAME_BYTES, AppendLog
from targets import number, scratch


def prepare(random):
    seeds = []
    with scratch() as folder, closing(AppendLog(folder / "log")) as log:
        for at, size in enumerate((5, 0, 40, 300)):
            log.append([random.randbytes(size)])
            content = log.path.read_bytes()
            assert mended(content) == content
            seeds += b"\0\0" + content, b"\0\1" + content[:-1]
            seeds.append(bytes([at, 1]) + content)
    return None, seeds


def mended(content):
    content, at = bytearray(content), FIRST_RECORD
    while at + FRAME_BYTES <= len(content):
        end = at + FRAME_BYTES + struct.unpack_from("<I", content, at + 4)[0]
        key = bytes(content[FIRST_RECORD - 32 : FIRST_RECORD])
        record = bytes(content[at + FRAME_BYTES : end])
        content[at + 8 : at + FRAME_BYTES], at = blake3(record, key=key).digest(16), end
    return bytes(content)


def check(_, data):
    content = mended(data[2:]) if number(data[1:2]) % 2 else data[2:]
    start = FIRST_RECORD
    for _ in range(number(data[:1]) % 8):
        start += FRAME_BYTES + number(content[start + 4 : start + 8])
    with scratch() as folder:
        path = folder / "log"
        path.write_bytes(content)
        try:
            with closing(AppendLog(path)) as log:
                records = list(log.recover(start))
                end = log.end
                log.append([b"next"])
        except StoreError:
            assert path.read_bytes() == content, "a refused log is untouched"
            return
        assert end == start + sum(FRAME_BYTES + len(record) for record in records)
        assert path.read_bytes()[:end] == content[:end]
        with closing(AppendLog(path)) as log:
            assert list(log.recover(start)) == [*records, b"next"]
