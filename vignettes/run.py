"""Execute the notebooks, each in a new kernel and an empty folder.

Real data comes from the folder that TABCBM_DATA names. A check replaces missing files with simulated
stand-ins, so it needs no network. Stored outputs always come from real data.
"""

import argparse
import os
import re
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from nbclient import NotebookClient
from stand_ins import WRITERS
from traitlets.config import Config


def execute(path: Path, data: Path) -> nbformat.NotebookNode:
    notebook = nbformat.read(path, as_version=4)
    with TemporaryDirectory() as folder:
        # Sockets in a private folder, in place of open ports.
        config = Config({"KernelManager": {"transport": "ipc", "ip": str(Path(folder, "kernel"))}})
        client = NotebookClient(
            notebook, timeout=1800, record_timing=False, coalesce_streams=True, config=config
        )
        client.execute(cwd=folder, env=os.environ | {"TABCBM_DATA": str(data)})
    return notebook


def take_messages(notebook: nbformat.NotebookNode) -> str:
    """Remove what went to stderr, which may name local paths, and return it without the progress bars."""
    text = ""
    for cell in notebook.cells:
        if cell.cell_type == "code":
            text += "".join(output.text for output in cell.outputs if output.get("name") == "stderr")
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    return re.sub(r"[^\n]*\r", "", text).strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path, help="by default all")
    parser.add_argument("--store", action="store_true", help="write the outputs into the notebooks")
    args = parser.parse_args()

    folder = os.environ.get("TABCBM_DATA")
    real = {name: Path(folder, name).resolve() for name in WRITERS if folder and Path(folder, name).is_file()}
    if args.store and (missing := WRITERS.keys() - real.keys()):
        parser.error(f"--store needs TABCBM_DATA to name a folder with {', '.join(sorted(missing))}")

    with TemporaryDirectory() as data:
        for name, write in WRITERS.items():
            if name in real:
                Path(data, name).symlink_to(real[name])
            else:
                print(f"{name} is not in TABCBM_DATA: a SIMULATED STAND-IN takes its place.")
                write(Path(data, name))
        for path in args.notebooks or sorted(Path(__file__).parent.glob("*.ipynb")):
            print(f"Executing {path.name}", flush=True)
            notebook = execute(path, Path(data))
            if messages := take_messages(notebook):
                print(messages, flush=True)
            if args.store:
                nbformat.write(notebook, path)


if __name__ == "__main__":
    main()
