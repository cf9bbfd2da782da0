"""Names and numbers as short, plain text."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

FONT = 8
# Users' names are never read as mathematics or LaTeX.
PLAIN: dict[str, Any] = {"fontsize": FONT, "parse_math": False, "usetex": False}


def shorten(names: Iterable[Any], width: int = 36) -> list[str]:
    """Cut the middle out of long names. Different names that would then read alike are numbered."""
    whole, tail = [" ".join(str(name).split()) for name in names], width // 3
    cut = {one: one if len(one) <= width else f"{one[: width - tail - 1]}…{one[-tail:]}" for one in whole}
    totals, seen = Counter(cut.values()), Counter[str]()
    for name, short in cut.items():
        if totals[short] > 1:
            seen[short] += 1
            cut[name] = f"{short} [{seen[short]}]"
    return [cut[name] for name in whole]


def wrap(names: Iterable[Any], width: int = 26) -> list[str]:
    """Break names into a few lines, for titles. Lines may also end at an underscore."""
    broken = (name.replace("_", "_\t") for name in shorten(names, 2 * width))
    lines = (textwrap.wrap(name, width, expand_tabs=False, replace_whitespace=False) for name in broken)
    return ["\n".join(one).replace("\t", "") for one in lines]


def rounded(value: float, sign: str = "") -> str:
    """Write about three digits, with a true minus sign."""
    return format(value, f"{sign},.0f" if abs(value) >= 100 else f"{sign}.3g").replace("-", "−")


def text_width(labels: Sequence[str]) -> float:
    """The inches that the widest label takes."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    font, longest = FontProperties(size=FONT), sorted(labels, key=len)[-20:]
    widths = (text_to_path.get_text_width_height_descent(one, font, False)[0] for one in longest)
    return max(widths, default=0) / 72
