"""From a file or a pipe, compressed or not, to pieces of UTF-8 text that hold whole lines."""

import atexit
import os
import shutil
import tempfile
import threading
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

from xopen import xopen

from herit.errors import InputError, counted, examples
from herit.io import bgzip
from herit.io.transaction import reading

MAX_LINE = 2**20
ZIP = b"PK\x03\x04"
EXPORT = "Save the table as tab-separated text"
UNPACK = "Unpack it, and give the file that is inside"
SPREADSHEET = "a spreadsheet", "Save the sheet as CSV or tab-separated text"
SPREADSHEET_MEMBERS = {"[Content_Types].xml", "META-INF/manifest.xml"}  # Excel; OpenDocument
# The bytes that a format starts with, once any compression is undone; what it is; the cure.
SIGNATURES = {
    (b"PAR1\x15",): (
        "a Parquet file",
        "Unpack it if it is compressed, and else save it as text",
    ),
    (b"ARROW1\0",): ("an Arrow or Feather file", EXPORT),
    (b"\xd0\xcf\x11\xe0",): SPREADSHEET,
    (b"X\n\0\0\0", b"RDX2\n", b"RDX3\n"): ("an R data file", EXPORT),
    (b"<stata_dta>",): ("a Stata file", EXPORT),
    (b"$FL2", b"$FL3"): ("an SPSS file", EXPORT),
    (b"\x89HDF",): ("an HDF5 file", EXPORT),
    (b"\x93NUMPY",): ("a NumPy array", EXPORT),
    (b"\x80\x04\x95", b"\x80\x05\x95"): ("a Python pickle", EXPORT),
    (b"SQLite format 3\0",): ("an SQLite database", EXPORT),
    (b"%PDF-",): ("a PDF document", EXPORT),
    (b"BCF\x02",): (
        "a BCF file",
        "Give genotypes with `vcf`, and else convert it with bcftools view",
    ),
    (b"\x6c\x1b",): ("a PLINK genotype file", "Give it with `bfile` or `pfile`"),
    (b"7z\xbc\xaf", b"Rar!\x1a", ZIP): ("an archive", UNPACK),
    (b"\xff\xfe", b"\xfe\xff"): ("UTF-16, not UTF-8", "Save it as UTF-8 text"),
    (b"<!DOCTYPE html", b"<!doctype html", b"<html"): ("a web page", "Download the file itself"),
}
TAR_MAGIC_AT, TAR_MAGICS = 257, (b"ustar\0", b"ustar  \0")

_copies: dict[tuple[int, int, int], Path] = {}
_lock = threading.Lock()


def pieces(path: Path, size: int) -> Generator[bytes]:
    """About `size` bytes at a time. Every line ends in a line feed, whatever the file has."""
    with _opened(path) as stream:
        rest, block = b"", stream.read(size)
        _refuse_other_formats(path, block)
        while block:
            # A carriage return at the very end may be half of a CRLF, so it waits.
            end = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
            if end:
                yield _plain(path, b"".join([rest, memoryview(block)[:end]]))
            rest = block[end:] if end else rest + block
            if len(rest) > MAX_LINE + size:
                raise _not_text(path) if b"\0" in rest else too_long(path)
            block = stream.read(size)
        if rest:
            yield _plain(path, rest + b"\n")


def all_lines(path: Path) -> list[str]:
    """The lines of a small file that is not a table."""
    return b"".join(pieces(path, 2**22)).decode().split("\n")


def no_rows(path: Path) -> InputError:
    return InputError(f"{path}: it has no rows. Check that the step which wrote it finished.")


def too_long(path: Path) -> InputError:
    return InputError(
        f"{path}: a line has over {MAX_LINE:,} bytes. Check that this is a text table."
    )


def _plain(path: Path, data: bytes) -> bytes:
    if b"\0" in data:
        raise _not_text(path)
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if data.isascii():
        return data
    try:
        # Files joined with `cat` can have a byte order mark on any line.
        return data.decode().replace("\ufeff", "").replace("\xa0", " ").encode()
    except UnicodeDecodeError:
        raise _not_text(path) from None


def _not_text(path: Path) -> InputError:
    return InputError(f"{path}: it is not UTF-8 text. Save it as plain text, in UTF-8.")


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    reading(path)
    try:
        if not path.exists():
            raise InputError(f"{path}: there is no such file. Check the path.")
        if path.is_dir():
            raise InputError(f"{path}: it is a folder. Give a file.")
        if not (stored := on_disk(path)).is_file():
            raise InputError(f"{path}: it is a device or a socket. Give a file or a pipe.")
        # Opened by descriptor, so that xopen goes by the content and not by the name.
        with os.fdopen(os.open(stored, os.O_RDONLY | getattr(os, "O_BINARY", 0)), "rb") as raw:
            if bgzip.is_cut_short(raw):
                raise EOFError("it lacks the block that ends a bgzip file")
            with _unzipped(path, raw) as file, xopen(file, "rb", threads=0) as stream:
                yield stream
    except PermissionError as error:
        raise InputError(f"{path}: {error.strerror}. Give a file that you can read.") from None
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each decompressor that xopen may pick has errors of its own
        raise InputError(
            f"{path}: the file is truncated or damaged ({error}). Copy or download it again."
        ) from None


def _refuse_other_formats(path: Path, start: bytes) -> None:
    """Name the format that a file is in, where its first bytes show that it is no text table."""
    if start.startswith(TAR_MAGICS, TAR_MAGIC_AT):
        raise _other_format(path, "a tar archive", UNPACK)
    for signatures, (kind, cure) in SIGNATURES.items():
        if start.startswith(signatures):
            raise _other_format(path, kind, cure)


@contextmanager
def _unzipped(path: Path, file: IO[bytes]) -> Iterator[IO[bytes]]:
    """The one file of a zip archive, or `file` itself if it is no such archive."""
    start = file.read(len(ZIP))
    file.seek(0)
    if start != ZIP:
        yield file
        return
    import zipfile

    with zipfile.ZipFile(file) as archive:
        if SPREADSHEET_MEMBERS.intersection(archive.namelist()):
            raise _other_format(path, *SPREADSHEET)
        # macOS adds hidden files of its own.
        names = [
            name
            for name in archive.namelist()
            if not name.endswith("/") and not PurePosixPath(name).name.startswith(".")
        ]
        if len(names) != 1:
            raise InputError(
                f"{path}: it is a zip archive of {counted(len(names), 'file')} "
                f"({examples(names)}). Unpack it, and give the one that you mean."
            )
        try:
            member = archive.open(names[0])
        except RuntimeError:
            kind = "a zip archive with a password or a rare compression method"
            raise _other_format(path, kind, UNPACK) from None
        with member:
            yield member


def _other_format(path: Path, kind: str, cure: str) -> InputError:
    return InputError(f"{path}: it is {kind}, and a text file is needed here. {cure}.")


def on_disk(path: Path) -> Path:
    """The path itself or, for a pipe, a copy of all it gives, which lasts as long as the process.

    Readers go over their input more than once. A named pipe is copied again only if it has been
    written to since.
    """
    if not path.is_fifo():
        return path
    with _lock:
        if _identity(path) not in _copies:
            copy = _copy_of_pipe(path)
            _copies[_identity(path)] = copy
        return _copies[_identity(path)]


def _identity(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino, status.st_mtime_ns


def _copy_of_pipe(path: Path) -> Path:
    try:
        with (
            path.open("rb") as pipe,
            tempfile.NamedTemporaryFile(prefix="herit-", delete=False) as file,
        ):
            copy = Path(file.name)
            atexit.register(copy.unlink, missing_ok=True)
            shutil.copyfileobj(pipe, file)
    except OSError as error:
        raise InputError(
            f"{path}: this pipe could not be copied to a scratch file ({error.strerror}). "
            "Set TMPDIR to a folder with more room, or give a file."
        ) from None
    return copy
