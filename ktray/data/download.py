"""The public benchmarks' files: kept in a cache, downloaded on first use, always checked."""

import hashlib
import os
import sys
from pathlib import Path

from platformdirs import user_cache_path

from ktray.errors import UserError

GITHUB = "https://raw.githubusercontent.com"


def data_folder() -> Path:
    return Path(os.environ.get("KTRAY_DATA_DIR") or user_cache_path("ktray") / "data").expanduser()


def fetch(name: str, origin: str, files: list[str]) -> dict[str, Path]:
    lines = Path(__file__).with_name("checksums.txt").read_text().splitlines()
    checksums = {path: checksum for checksum, path in map(str.split, lines)}
    address = f"{os.environ.get('KTRAY_DATA_MIRROR', GITHUB)}/{origin}"
    paths = {file: data_folder() / name / file for file in files}
    for file, path in paths.items():
        checksum = checksums[f"{name}/{file}"]
        if not path.exists():
            _download(address, path, checksum, [other for other in files if not paths[other].exists()])
        elif hashlib.sha256(path.read_bytes()).hexdigest() != checksum:
            raise UserError(f"{path} is damaged: its checksum is wrong. Delete it to download it again")
    return paths


def _download(address: str, path: Path, checksum: str, missing: list[str]) -> None:
    import pooch

    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=15)
    try:
        pooch.retrieve(f"{address}/{path.name}", checksum, path.name, path.parent, downloader=downloader)
    except ValueError as error:
        raise UserError(
            f"the download of {path.name} is damaged: its checksum is wrong. Try again"
        ) from error
    except OSError as error:
        raise UserError(
            f"can't download {path.parent.name} ({type(error).__name__}). "
            f"Put {', '.join(missing)} from {address}/ into {path.parent}"
        ) from error
