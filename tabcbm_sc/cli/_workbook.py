"""Read a sheet of an Excel workbook as the text that a CSV file of it would hold."""

import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from .._core.args import listing
from ._source import Source


def read_sheet(source: Source) -> pa.Table:
    """The header is the first row."""
    try:
        with source.path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            sheet = _chosen_sheet(workbook, source)
            rows = [list(map(_as_text, row)) for row in sheet.to_python(skip_empty_area=False)]
            _fill_merged(rows, sheet, source.skip_rows)
    except CalamineError as error:
        raise ValueError(f"Cannot read {source.path} as a workbook: {error}") from error
    by_column = zip(*rows[source.skip_rows :], strict=True)
    columns = [pa.array(column, pa.string()) for column in by_column]
    return pa.table(columns, names=[""] * len(columns))


def _fill_merged(rows: list[list[str]], sheet: CalamineSheet, n_skipped: int) -> None:
    """A merged range stores its value in its first cell alone. A merged title must not pass for a header."""
    header = next((at for at in range(n_skipped, len(rows)) if any(rows[at])), len(rows))
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        if header < top < len(rows) and left < len(rows[top]):
            value = rows[top][left]
            for row in rows[top : bottom + 1]:
                row[left : right + 1] = [value] * len(row[left : right + 1])


def _chosen_sheet(workbook: CalamineWorkbook, source: Source) -> CalamineSheet:
    if source.sheet in workbook.sheet_names:
        return workbook.get_sheet_by_name(str(source.sheet))
    shown = [
        workbook.get_sheet_by_name(sheet.name)
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    filled = [sheet for sheet in shown if sheet.end is not None]
    if not filled:
        raise ValueError(f"{source.path} has only empty sheets.")
    if source.sheet is not None or len(filled) > 1:
        names = listing((sheet.name for sheet in filled), most=len(filled))
        raise ValueError(
            f"{source.path} has the sheets {names}. Name one of them with {source.sheet_option}."
        )
    return filled[0]


def _as_text(value: object) -> str:
    """A workbook holds the ID 17 as 17.0."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
