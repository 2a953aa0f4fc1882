"""Opening a tagging that the user brings."""

from pathlib import Path

from herit.core.errors import InputError
from herit.core.settings import Location
from herit.core.tagging import Tagging
from herit.formats.tagging_folder import SUFFIX, read_tagging


def open_tagging(location: Location) -> Tagging:
    """A tagging folder, with or without its ending, or one of LDAK's `.tagging` files."""
    path = Path(location)
    if Path(f"{location}{SUFFIX}").exists() and not (path.suffix == SUFFIX and path.exists()):
        path = Path(f"{location}{SUFFIX}")
    if not path.exists():
        raise InputError(f"--tagging {location}: there is no such folder or file. Check the path.")
    if path.is_dir():
        return read_tagging(path)
    from herit.formats.ldak import read_ldak_tagging

    return read_ldak_tagging(path)
