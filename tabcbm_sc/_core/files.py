"""Write files so that a failure leaves what was there."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def check_target(path: str | os.PathLike[str], *, overwrite: bool, option: str = "`overwrite=True`") -> Path:
    """Refuse early what could not be written later."""
    path = Path(path).expanduser()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {path.parent}.")
    if path.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder.")
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists. Pass {option} to replace it.")
    return path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to. The file takes the place of ``path`` once the block has succeeded."""
    path = path.resolve()
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".tabcbm-") as folder:
        draft = Path(folder) / path.name
        yield draft
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
