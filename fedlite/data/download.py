"""Downloads, checksummed and cached."""

import os
from pathlib import Path

from fedlite.checks import FedliteError


def fetch(name: str, url: str, files: dict[str, str]) -> list[Path]:
    """The paths of `files` (name: SHA-256), downloaded from `url` unless the cache has them.

    The cache is the folder that FEDLITE_DATA names, or else the system's own cache folder.
    """
    import pooch

    folder = Path(os.environ.get("FEDLITE_DATA") or pooch.os_cache("fedlite")).expanduser() / name
    try:
        return [
            Path(pooch.retrieve(url + file, f"sha256:{checksum}", fname=file, path=folder))
            for file, checksum in files.items()
        ]
    except (OSError, ValueError) as error:
        cause = "a file has the wrong checksum" if "SHA256" in str(error) else str(error)
        raise FedliteError(
            f"cannot download {name}. Get {', '.join(files)} from {url} and put them in {folder} "
            f"(cause: {cause})"
        ) from error
