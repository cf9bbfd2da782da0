"""The commands and their options."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from ._console import as_typed, printable

# argparse has no public name for a group of options.
type _Group = argparse._ArgumentGroup

_NEGATIVE_CODES = re.compile(r"-[\d.]+(,-?[\d.]+)+")
_INPUT = (
    "an .h5ad, .h5mu or 10x .h5 file, a .zarr store, a 10x folder, or a table or a matrix with "
    "genes in rows: .csv, .tsv, .txt (each may be .gz), .xlsx or .parquet"
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"tabcbm: error: {printable(message)}. See `{self.prog} --help`.\n")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from .. import __version__

        print(f"tabcbm {__version__}")
        parser.exit()


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(prog="tabcbm", description="Find the concepts that explain a label, and predict it.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, add_options, summary in (
        ("demo", _demo, "simulate cells, fit a model and show what it found"),
        ("fit", _fit, "fit a model to cells or to a table"),
        ("predict", _predict, "score and label new cells or rows with a fitted model"),
    ):
        command = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        command.register("type", None, as_typed)
        add_options(command)
        _running(command)
    return parser.parse_args(_with_codes_split(argv))


def _with_codes_split(argv: Sequence[str]) -> list[str]:
    """argparse would take "-7,-8,-9" for an option, but not "-7"."""
    words = []
    for word in argv:
        words += word.split(",") if _NEGATIVE_CODES.fullmatch(word) else [word]
    return words


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _count_or_auto(text: str) -> float | str:
    try:
        return text if text == "auto" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"must be a whole number or 'auto', not {text!r}") from None


def _names(text: str) -> list[str]:
    return [name.strip() for name in as_typed(text).split(",") if name.strip()]


def _separator(text: str) -> str:
    if text in {"tab", r"\t"}:
        return "\t"
    if len(text) != 1 or not text.isascii():
        raise argparse.ArgumentTypeError(f"must be one character or 'tab', not {text!r}")
    return text


def _codes(given: str) -> tuple[str, list[float]]:
    column, _, text = as_typed(given).rpartition("=")
    try:
        return column, [float(code) for code in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"takes numbers, such as -7,-8, not {given!r}; for text, pass --missing"
        ) from None


def _demo(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=_path, default="tabcbm_demo", metavar="DIR", help="where to save (%(default)s)")
    add("--seed", type=int, default=0, metavar="N", help="seed of the simulation and the fit (0)")


def _fit(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Example: tabcbm fit cells.h5ad --label cell_type --out fitted.h5ad --model cells.tabcbm"
    add = parser.add_argument
    add("input", type=_path, metavar="INPUT", help=_INPUT)
    label = parser.add_mutually_exclusive_group()
    _columns(label, "--label", "what to explain; repeat it to explain combinations")
    label.add_argument(
        "--no-label",
        action="store_true",
        help="find programs without a label; the default for cells that have no conventional one",
    )
    add("--out", type=_path, required=True, metavar="OUT.h5ad", help="the data with the results")
    add("--model", type=_path, metavar="FILE", help="also save a small model file, for `tabcbm predict`")
    add("--report", type=_path, metavar="PAGE.html", help="also save a report")
    add("--no-samples", dest="samples", action="store_false", help="draw no donor's scores in the report")
    _model(parser)

    add = _matrix(parser).add_argument
    add(
        "--mask-var",
        metavar="COLUMN",
        help="the features to use: a boolean var column, COLUMN=VALUE, or 'all'",
    )
    _metadata(parser)
    _columns(_table(parser), "--categorical", "read this column as categories, such as numeric codes")


def _model(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the model")
    add = group.add_argument
    add("--n-concepts", type=_count_or_auto, metavar="N", help="the number of concepts (auto)")
    add(
        "--extra-concepts",
        type=_count_or_auto,
        metavar="N",
        help="programs to add that the label does not need, or 'auto' for all that are coherent (0)",
    )
    add("--sparsity", type=float, metavar="X", help="larger gives shorter lists of features (1)")
    add(
        "--regression",
        action=argparse.BooleanOptionalAction,
        help="whether the label is a quantity (it is if it is continuous)",
    )
    _columns(group, "--known-concepts", "a 0/1 annotation to supervise a concept with, or an obsm key")
    add("--gene-sets", type=_path, metavar="FILE.gmt", help="gene sets that start concepts")
    add(
        "--gene-set-mode",
        choices=("prior", "fixed"),
        help="whether a set's concept may drop and gain genes, or reads exactly that set (prior)",
    )
    add("--n-genes", type=int, metavar="N", help="choose a panel of at most N features, and read only those")
    by_name: dict[str, Any] = {"action": "extend", "type": _names, "metavar": "NAME,..."}
    add("--include-genes", **by_name, help="features that the panel must have")
    add("--exclude-genes", **by_name, help="features never to list, or families such as ribosomal")
    _columns(group, "--align-to", "a known program to correlate the scores with, or an obsm key")
    _columns(group, "--group-key", "donor or sample: tested and held out as a whole; 'none' for rows (auto)")
    _columns(group, "--batch-key", "technical batch; concepts are learnt net of it")
    _columns(group, "--within", "strata, such as cell types, inside which to explain the label")
    _columns(group, "--covariates", "such as sex or age: features are tested net of it, and it is not one")
    add("--control", metavar="CLASS", help="the class that the others are compared with, such as healthy")
    add("--fdr", type=float, metavar="Q", help="the false discovery rate that listed features pass (0.05)")
    add("--n-runs", type=int, metavar="N", help="runs that vote on each concept's features (1)")
    add(
        "--config",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a setting of tabcbm_sc.Config, such as steps=500 or head_hidden=64,32; repeatable",
    )
    add("--paper", metavar="TASK", help="start from the published recipe for a task, such as pbmc")
    add("--seed", "--rng", dest="rng", type=int, metavar="N", help="the random seed (0)")
    add("--key", "--key-added", default="tabcbm", help="the name of the result slots (%(default)s)")


def _predict(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Example: tabcbm predict new.csv --model loans.tabcbm --id customer --out decisions.csv"
    add = parser.add_argument
    add("input", type=_path, metavar="INPUT", help=_INPUT)
    add("--model", type=_path, required=True, metavar="FILE", help="a model file, or a fitted .h5ad")
    add("--out", type=_path, required=True, metavar="OUT", help="an .h5ad or a .csv file")
    add("--reasons", type=int, metavar="N", help="add the N strongest reasons for each prediction")
    add(
        "--reason-level",
        choices=("concept", "feature"),
        help="what a reason names (a table's features; concepts for expression)",
    )
    add("--min-confidence", type=float, metavar="P", help="label less confident rows Unassigned")
    add(
        "--no-reject",
        dest="reject",
        action="store_false",
        help="label every cell, also one that does not show its class and would be Unassigned",
    )
    _columns(parser, "--batch-key", "the batch column, if it is named otherwise than in the fit")
    _columns(parser, "--within", "the column of strata, if it is named otherwise than in the fit")
    add("--key", default="tabcbm", help="the fit to use, and the name of the result slots (%(default)s)")
    add("--key-added", metavar="KEY", help="another name for the result slots, beside INPUT's own fit")
    _matrix(parser)
    _metadata(parser)
    _table(parser)


def _running(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("running").add_argument
    add("--overwrite", "--force", action="store_true", help="replace output files that exist")
    add("--quiet", action="store_true", help="show only results, warnings and errors")
    add("--debug", action="store_true", help="show the traceback of an error")


def _columns(parser: argparse.ArgumentParser | _Group, flag: str, text: str) -> None:
    parser.add_argument(flag, action="append", default=[], metavar="COLUMN", help=text)


def _matrix(parser: argparse.ArgumentParser) -> _Group:
    group = parser.add_argument_group("expression data")
    add = group.add_argument
    add("--layer", metavar="NAME", help="read this layer in place of X")
    add("--use-raw", action="store_true", help="read raw in place of X")
    add("--modality", metavar="NAME", help="the modality of an .h5mu file (its RNA)")
    add("--gene-symbols", metavar="COLUMN", help="a var column of gene symbols")
    add("--preprocess", choices=("auto", "counts", "log", "scaled", "table"), help="what the values are")
    return group


def _metadata(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("labels in another file").add_argument
    add("--metadata", type=_path, metavar="FILE", help="a table of labels, donors and such, joined by name")
    add("--metadata-id", metavar="COLUMN", help="its column of cell or row names (the one that matches)")
    add("--metadata-sheet", metavar="NAME", help="its sheet, if it is a workbook with several")


def _table(parser: argparse.ArgumentParser) -> _Group:
    group = parser.add_argument_group("tables", "Options that name a COLUMN can be repeated.")
    _columns(group, "--id", "identifies rows: not a feature, and copied to the output as it is")
    _columns(group, "--ignore", "not a feature")
    add = group.add_argument
    add(
        "--special-values",
        action="extend",
        nargs="+",
        type=_codes,
        default=[],
        metavar="CODES",
        help="codes that are states, not quantities: -7,-8,-9 for all columns, or COLUMN=-7,-8",
    )
    add("--as-is", action="store_true", help="refuse no row as a total, and no query for its values")
    add("--missing", action="append", default=[], metavar="TEXT", help="more text that means missing")
    add("--sep", type=_separator, metavar="CHAR", help="the separator, such as ';' or 'tab' (detected)")
    add("--decimal", choices=(".", ","), metavar="CHAR", help="the decimal mark (.)")
    add("--encoding", metavar="NAME", help="such as cp1252 or utf-16 (utf-8)")
    add("--skip-rows", type=int, metavar="N", help="lines above the header (0)")
    add("--sheet", metavar="NAME", help="the sheet, if the workbook has several")
    return group
