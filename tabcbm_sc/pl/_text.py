"""Names and numbers as short, plain text."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

# Keyword arguments for matplotlib, whose types differ from one name to the next.
type Style = dict[str, Any]

FONT = 8  # points
# Users' names are never read as mathematics or LaTeX.
PLAIN: Style = {"fontsize": FONT, "parse_math": False, "usetex": False}
POINTS_PER_INCH = 72
# A smaller p-value has too many zeros to count.
_LEAST_DECIMAL = 0.001
# Stored in single precision, smaller q-values soon become 0.
_LEAST_Q = 1e-30
# Measuring text is slow, and the widest is among those with the most letters.
_MOST_MEASURED = 20
# Wrapped text keeps this many letters, which is a concept's whole title with its flag.
_MOST_WRAPPED = 96
LINE_HEIGHT = 0.135  # inches


def shorten(names: Iterable[object], width: int = 36) -> list[str]:
    """Cut the middle out of long names. Different names that would then read alike are numbered."""
    whole = [" ".join(str(name).split()) for name in names]
    short_of = {name: _without_middle(name, width) for name in whole}
    totals = Counter(short_of.values())
    seen = Counter[str]()
    for name, short in short_of.items():
        if totals[short] > 1:
            seen[short] += 1
            short_of[name] = f"{short} [{seen[short]}]"
    return [short_of[name] for name in whole]


def shortened(name: object) -> str:
    return shorten([name])[0]


def _without_middle(name: str, width: int) -> str:
    if len(name) <= width:
        return name
    tail = width // 3
    head = width - tail - 1
    return f"{name[:head]}…{name[-tail:]}"


def wrap(names: Iterable[object], width: int = 26) -> list[str]:
    """Break names into a few lines of up to ``width`` letters. Only very long ones lose their middle."""
    return ["\n".join(_lines(name, width)) for name in shorten(names, _MOST_WRAPPED)]


def _lines(name: str, width: int) -> list[str]:
    """A title's genes start a line, unless that takes one more."""
    plain = _broken(name, width)
    head, bracket, genes = name.rpartition(" (")
    if not bracket:
        return plain
    parted = _broken(head, width) + _broken(f"({genes}", width)
    return parted if len(parted) <= len(plain) else plain


def _broken(text: str, width: int) -> list[str]:
    """Lines may also end at an underscore, but not at the hyphen of a gene such as HLA-DRA."""
    breakable = text.replace("_", "_\t") if len(text) > width else text
    lines = textwrap.wrap(
        breakable, width, expand_tabs=False, replace_whitespace=False, break_on_hyphens=False
    )
    return [line.replace("\t", "") for line in lines]


def most_lines(texts: Iterable[str]) -> int:
    return max(text.count("\n") + 1 for text in texts)


def rounded(value: float, sign: str = "") -> str:
    """Write about three digits, with a true minus sign."""
    digits = ",.0f" if abs(value) >= 100 else ".3g"
    return format(value, sign + digits).replace("-", "−")


def p_value(value: float) -> str:
    """Write two digits, or one and the exponent."""
    return f"{value:.0e}".replace("-", "−") if 0 < value < _LEAST_DECIMAL else f"{value:.2g}"


def q_value(value: float) -> str:
    return f"<{p_value(_LEAST_Q)}" if value < _LEAST_Q else p_value(value)


def text_width(texts: Sequence[str]) -> float:
    """The inches that the widest line takes."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    font = FontProperties(size=FONT)
    lines = [line for text in texts for line in text.splitlines()]
    longest = sorted(lines, key=len)[-_MOST_MEASURED:]
    widths = [text_to_path.get_text_width_height_descent(text, font, ismath=False)[0] for text in longest]
    return max(widths, default=0) / POINTS_PER_INCH
