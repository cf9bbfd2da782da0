"""Time ``tabcbm predict`` on the Kang file, as a whole process, beside one that only reads the file."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from .common import data_file, report, timed

_REPEATS = 9
_TABCBM = (sys.executable, "-m", "tabcbm_sc.cli")


def main() -> None:
    cells = data_file("kang2018_ifnb.h5ad")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = folder / "kang.tabcbm"
        label = ["--label", "cell_type", "--label", "condition"]
        _run([*_TABCBM, "fit", cells, *label, "--out", folder / "fit.h5ad", "--model", model])
        predict = [*_TABCBM, "predict", cells, "--model", model, "--overwrite", "--out"]
        commands = {
            "read": [sys.executable, "-c", "import sys, anndata; anndata.read_h5ad(sys.argv[1])", cells],
            "predict to .csv": [*predict, folder / "out.csv"],
            "predict to .h5ad": [*predict, folder / "out.h5ad"],
        }
        # In turn, so that a slow minute of the machine falls on all alike.
        rows = [
            {"process": process, "seconds": timed(_run, command)[1]["seconds"]}
            for _ in range(_REPEATS)
            for process, command in commands.items()
        ]
    table = pd.DataFrame(rows)
    table["times_read"] = table["seconds"] / table.loc[table["process"] == "read", "seconds"].mean()
    report("predict", table.to_dict("records"), "process")


def _run(command: list[str | Path]) -> None:
    subprocess.run(command, check=True, capture_output=True)


if __name__ == "__main__":
    main()
