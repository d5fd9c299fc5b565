"""Fetches the two models whose makers allow it. Nothing is kept that differs from its pinned checksum."""

from pathlib import Path

import pooch
from tqdm import tqdm

from morphlight.model.cache import cache_folder
from morphlight.model.file import ModelError

URLS = {
    "ict": "https://raw.githubusercontent.com/ICT-VGL/ICT-FaceKit/da5f95a607f5e6b37755b38d3385d7f2853732e5/FaceXModel/",
    "gnm": "https://huggingface.co/google/gnm-v3/resolve/main/v3_0/",
}
# Holds NAME.sha256, as sha256sum writes it.
PINS = Path(__file__).parent


def download(name: str) -> Path:
    """Return the folder of `ict` or `gnm`, after fetching whatever it lacks."""
    folder, url = cache_folder() / "downloads" / name, URLS[name]
    pins = [line.split() for line in (PINS / f"{name}.sha256").read_text().splitlines()]
    pooch.get_logger().setLevel("WARNING")
    try:
        for checksum, file in tqdm(pins, f"Downloading {name}", unit=" files", disable=None, leave=False):
            pooch.retrieve(url + file, checksum, file, folder)
    except (OSError, ValueError) as error:
        raise ModelError(
            f"{name} could not be downloaded from {url}: {error}\n"
            "Try again, or fetch it yourself and give its folder in place of its name."
        ) from error
    return folder
