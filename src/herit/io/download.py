"""Downloads an archive into the cache. No other module reaches the internet."""

import json
import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import pooch
import requests

from herit.errors import InputError
from herit.io.published import Archive
from herit.io.transaction import locked
from herit.io.unpack import unpack
from herit.run import Run

PUBLISHER = "https://zenodo.org"
CHUNK_BYTES = 2**18
TIMEOUT_SECONDS = 60
AGAIN = "Run the command again: whole archives are kept."

log = logging.getLogger("herit")


def fetch_archive(archive: Archive, folder: Path, run: Run) -> None:
    """Download, check and unpack it, unless it is there. The folder appears only when whole."""
    if archive.is_in(folder):
        return
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with _workspace(folder) as work:
            if archive.is_in(folder):  # another run fetched it while this one waited
                return
            download, unpacked = _download(archive, work, run), work / "unpacked"
            unpacked.mkdir()
            run.report(f"Unpacking {archive.file}", 0, 1)
            unpack(archive, download, unpacked)
            run.report(f"Unpacking {archive.file}", 1, 1)
            if not archive.is_in(folder):
                shutil.rmtree(folder, ignore_errors=True)  # what is left of a damaged copy
                unpacked.rename(folder)
    except OSError as error:
        raise InputError(
            f"{folder.parent}: {archive.file} cannot be stored ({error.strerror or error}). "
            "Make room, or set HERIT_CACHE to a folder that you can write to."
        ) from None


@contextmanager
def _workspace(folder: Path) -> Iterator[Path]:
    """A temporary folder beside `folder`, for one run at a time where the disk has locks."""
    prefix = f".{folder.name}.partial-"
    with locked(folder) as alone:
        for of_a_killed_run in folder.parent.glob(f"{prefix}*") if alone else ():
            shutil.rmtree(of_a_killed_run, ignore_errors=True)
        with TemporaryDirectory(prefix=prefix, dir=folder.parent) as work:
            yield Path(work)


def _download(archive: Archive, folder: Path, run: Run) -> Path:
    host = (os.environ.get("HERIT_MIRROR") or PUBLISHER).rstrip("/")
    md5 = archive.md5 or _published_md5(archive, f"{host}/api/records/{archive.record}")
    url = f"{host}/records/{archive.record}/files/{archive.file}"
    log.info("downloading %s", url)
    bar = DownloadProgress(run, f"Downloading {archive.file}")
    downloader = pooch.HTTPDownloader(bar, CHUNK_BYTES, timeout=TIMEOUT_SECONDS)
    try:
        with _requesting(url):
            pooch.retrieve(url, f"md5:{md5}", archive.file, folder, downloader=downloader)
    except ValueError:
        raise InputError(
            f"{url}: the download's MD5 checksum is not the published {md5}, so it was deleted. "
            f"It was damaged on the way, or a mirror or proxy sent another file. {AGAIN}"
        ) from None
    return folder / archive.file


def _published_md5(archive: Archive, url: str) -> str:
    """From Zenodo's record, in either form of its API. Pooch's reader of it takes no mirror."""
    answer = BytesIO()
    with _requesting(url):
        pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)(url, answer, None)
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        for listed in json.loads(answer.getvalue())["files"]:
            if archive.file in (listed.get("key"), listed.get("filename")):
                return listed["checksum"].removeprefix("md5:")
    raise InputError(
        f"{url}: the answer gives no checksum for {archive.file}, so it was not downloaded. "
        f"Check any proxy or HERIT_MIRROR. {AGAIN}"
    )


@contextmanager
def _requesting(url: str) -> Iterator[None]:
    """Our messages, in place of Pooch's log and of the network's exceptions."""
    logger = pooch.get_logger()
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield
    except requests.exceptions.ChunkedEncodingError:
        raise InputError(f"{url}: the download was cut short, and deleted. {AGAIN}") from None
    except requests.HTTPError as error:
        answer = str(error).partition(" for url")[0]
        raise InputError(
            f"{url}: the server answered {answer}. Try later, or set HERIT_MIRROR to another."
        ) from None
    except requests.RequestException as error:
        raise InputError(
            f"{url}: the server cannot be reached, or stopped answering ({type(error).__name__}). "
            "Check the network, HTTPS_PROXY and HERIT_MIRROR. On a machine with no network, set "
            "HERIT_CACHE to a copy of the cache of one that has."
        ) from None
    finally:
        logger.disabled = was_disabled


@dataclass
class DownloadProgress:
    """What Pooch takes for a progress bar. It sets `total`, which is 0 if the size is unknown."""

    run: Run
    label: str
    total: int = 0
    done: int = 0

    def update(self, count: int) -> None:
        self.done += count
        if self.done < self.total:
            self.run.report(self.label, self.done, self.total)

    def reset(self) -> None:
        """Pooch then counts the total once more, which the bar has no need of."""

    def close(self) -> None:
        self.run.report(self.label, self.total, self.total)
