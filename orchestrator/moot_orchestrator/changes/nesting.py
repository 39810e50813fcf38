"""Folders of any depth. The standard library recurses, and a change can nest beyond its limit."""

import os
from pathlib import Path


def make_folders(folder: Path) -> None:
    """As `mkdir -p`."""
    missing = []
    while not os.path.lexists(folder):
        missing.append(folder)
        folder = folder.parent
    for each in reversed(missing):
        each.mkdir(exist_ok=True)


def remove_folder(top: Path | str) -> None:
    """With all that it holds. For a folder that no sandboxed command can write to."""
    folders = [os.fspath(top)]
    for folder in folders:
        for child in list(os.scandir(folder)):
            if child.is_dir(follow_symlinks=False):
                folders.append(child.path)
            else:
                Path(child).unlink()
    for folder in reversed(folders):
        os.rmdir(folder)  # noqa: PTH106 (Path is slow)
