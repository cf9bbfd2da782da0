"""Print the tables and draw the figures, and put them in the manual on request."""

import re
from pathlib import Path

import pandas as pd

from tabcbm_sc._core.files import replacing

from ..common import RESULTS
from . import figures, tables
from .jobs import load

PAGE = Path(__file__).parents[2] / "docs" / "paper.md"
_TABLES = {
    "Sizes": tables.sizes,
    "Jobs": tables.effort,
    "Table 1": tables.accuracy,
    "Table 2": tables.quality,
    "Table 2 by task": tables.quality_by_task,
    "Table 5": tables.masks,
    "Supervision on Synth-scRNA": tables.supervision,
    "Losses": tables.losses,
    "Targets": tables.targets,
}
_FIGURES = {"paper_figure2.png": figures.supervision, "paper_figure3.png": figures.interventions}


def write_page(*, docs: bool) -> None:
    runs = load()
    texts = {title: _markdown(build(runs)) for title, build in _TABLES.items()}
    for title, text in texts.items():
        print(f"\n{title}\n\n{text}")

    folder = PAGE.parent / "figures" if docs else RESULTS
    folder.mkdir(exist_ok=True)
    for name, draw in _FIGURES.items():
        with replacing(folder / name) as draft:
            draw(runs).savefig(draft)
    print(f"\nFigures 2 and 3 are in {folder}.")

    if docs:
        # In the page, each table stands between <!-- its title --> and <!-- end -->.
        page = re.sub(
            r"<!-- (.+?) -->\n(?s:.*?)<!-- end -->",
            lambda found: f"<!-- {found[1]} -->\n\n{texts[found[1]]}\n\n<!-- end -->",
            PAGE.read_text("utf-8"),
        )
        with replacing(PAGE) as draft:
            draft.write_text(page, "utf-8")


def _markdown(table: pd.DataFrame) -> str:
    rows = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)
