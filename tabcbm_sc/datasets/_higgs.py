"""Simulated particle collisions of Baldi, Sadowski and Whiteson (2014)."""

from __future__ import annotations

import zipfile
import zlib
from pathlib import Path
from typing import TYPE_CHECKING

from .._core.args import flag, listing, whole_number
from ._download import download, existing_file
from ._truth import numbered

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData

URL = "https://archive.ics.uci.edu/static/public/280/higgs.zip"
_MEMBER = "HIGGS.csv.gz"

_LOW_LEVEL = [
    *("lepton_pT", "lepton_eta", "lepton_phi", "missing_energy_magnitude", "missing_energy_phi"),
    *(f"jet_{jet}_{quantity}" for jet in range(1, 5) for quantity in ("pt", "eta", "phi", "btag")),
]
_HIGH_LEVEL = ["m_jj", "m_jjj", "m_lv", "m_jlv", "m_bb", "m_wbb", "m_wwbb"]
_COLUMNS = ["label", *_LOW_LEVEL, *_HIGH_LEVEL]


def higgs(path: str | Path | None = None, *, high_level: bool = True, n_obs: int | None = None) -> AnnData:
    """Load the UCI HIGGS data: 11 million collisions that did or did not make a Higgs boson.

    From Baldi, Sadowski and Whiteson (2014), Nature Communications 5:4308, under CC BY 4.0.

    Parameters
    ----------
    path
        ``higgs.zip``, the ``HIGGS.csv.gz`` in it, or a CSV file with some of its rows, with or without a
        header. By default the archive (2.8 GB) is downloaded once, into ``scanpy.settings.datasetdir``.
    high_level
        Whether to keep the 7 masses that physicists derived from the 21 measured features.
    n_obs
        Read only the first so many rows.

    Returns
    -------
    A float32 table as from :func:`~tabcbm_sc.pp.from_dataframe`, with categorical ``obs["label"]``:
    ``1`` for signal and ``0`` for background.
    """
    from ..pp import from_dataframe

    high_level = flag("high_level", high_level)
    n_obs = None if n_obs is None else whole_number("n_obs", n_obs)
    file = download(URL, name="higgs.zip", sha256=None) if path is None else existing_file(path)
    try:
        table = _events(file, n_obs)
    except PermissionError:
        raise
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        again = " Delete it to download it again." if path is None else ""
        raise ValueError(f"Could not read {file} as the HIGGS data: {error}.{again}") from error
    if n_obs is not None and len(table) < n_obs:
        raise ValueError(f"`n_obs` is {n_obs}, but {file} has only {len(table)} rows.")
    table["label"] = numbered(table["label"].to_numpy("int8"))
    if not high_level:
        table = table.drop(columns=_HIGH_LEVEL)
    return from_dataframe(table, obs_keys="label")


def _events(file: Path, n_obs: int | None) -> pd.DataFrame:
    first = _read(file, nrows=1, dtype=str).iloc[0]
    has_header = first[0] == "label"
    if len(first) != len(_COLUMNS):
        raise ValueError(f"it has {len(first)} columns, not the label and 28 features")
    table = _read(file, skiprows=int(has_header), names=_COLUMNS, nrows=n_obs, dtype="float32")
    labels = table["label"]
    odd = labels[~labels.isin([0, 1])]
    if len(odd):
        raise ValueError(f"its first column holds {listing(odd[:3])}, not only 0 and 1")
    return table


def _read(file: Path, **options: object) -> pd.DataFrame:
    import pandas as pd

    if file.suffix != ".zip":
        return pd.read_csv(file, header=None, **options)
    with zipfile.ZipFile(file) as archive, archive.open(_MEMBER) as member:
        return pd.read_csv(member, header=None, compression="gzip", **options)
