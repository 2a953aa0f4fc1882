"""The least that makes a VCF of one chromosome readable by region: BGZF and a tabix index."""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

BLOCK = 0xFF00
BGZF_HEADER = bytes.fromhex("1f8b08040000000000ff060042430200")
VCF_COLUMNS = (2, 1, 2, 0, ord("#"), 0)  # format, chromosome, start, end, comment, lines to skip


def write_indexed(source: Path, target: Path, chrom: str) -> None:
    """Compress a VCF. Its index has one bin, so a reader scans it all for any region."""
    with source.open("rb") as text, target.open("wb") as file:
        header = [text.readline()]
        while header[-1].startswith(b"##"):
            header.append(text.readline())
        joined = b"".join(header)
        file.writelines(_block(joined[at : at + BLOCK]) for at in range(0, len(joined), BLOCK))
        start = file.tell()
        file.writelines(_blocks(text))
        stop = file.tell()
        file.write(_block(b""))
    name = chrom.encode() + b"\0"
    index = b"TBI\1" + struct.pack("<8i", 1, *VCF_COLUMNS, len(name)) + name
    # One bin, number 0, with one chunk. Then a linear index of one entry.
    index += struct.pack("<iIiQQiQ", 1, 0, 1, start << 16, stop << 16, 1, start << 16)
    Path(f"{target}.tbi").write_bytes(_block(index) + _block(b""))


def _blocks(text: BinaryIO) -> Iterator[bytes]:
    while piece := text.read(BLOCK):
        yield _block(piece)


def _block(piece: bytes) -> bytes:
    body = zlib.compress(piece, 1, wbits=-15)
    sizes = struct.pack("<H", len(body) + 25), struct.pack("<II", zlib.crc32(piece), len(piece))
    return BGZF_HEADER + sizes[0] + body + sizes[1]
