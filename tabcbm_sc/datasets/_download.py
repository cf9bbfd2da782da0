"""Checked downloads into scanpy's data folder."""

from pathlib import Path

from .._core.log import WARNINGS, verbosity


def download(url: str, *, name: str, sha256: str | None) -> Path:
    """Return the file `name` in ``scanpy.settings.datasetdir``, fetched unless a good copy is there."""
    import pooch
    import scanpy as sc

    folder = Path(sc.settings.datasetdir).expanduser()
    advice = "Try again, or download the file yourself and pass it as `path`."
    is_verbose = verbosity() >= WARNINGS
    logger = pooch.get_logger()
    # Not `setLevel`: pooch's logger is unregistered, so it keeps obeying the level that it cached.
    was_disabled = logger.disabled
    logger.disabled = was_disabled or not is_verbose
    try:
        return Path(pooch.retrieve(url, known_hash=sha256, fname=name, path=folder, progressbar=is_verbose))
    except OSError as error:  # includes the errors of requests
        raise OSError(f"Could not download {url} to {folder}: {error}\n{advice}") from error
    except ValueError as error:
        raise OSError(
            f"The file at {url} does not have the expected SHA-256 checksum, {sha256}, so it was not kept. "
            f"It was damaged on the way or has changed on the server. {advice}"
        ) from error
    finally:
        logger.disabled = was_disabled


def existing_file(path: str | Path) -> Path:
    """Check the user's own copy of a data set."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise IsADirectoryError(f"`path` must be a file, but {path} is a folder.")
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}. Leave out `path` to download the data.")
    return path
