"""Tables in plain columns, which read as well in a journal as in a terminal."""

from collections.abc import Iterable

from rich.cells import cell_len


def text_table(rows: Iterable[Iterable[object]], left_columns: int = 1) -> str:
    """Return a line for each row. The first columns are set left, and the others right."""
    cells = [["-" if value is None else str(value) for value in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def padded(column: int, cell: str) -> str:
        gap = " " * (widths[column] - cell_len(cell))
        return cell + gap if column < left_columns else gap + cell

    return "\n".join("  ".join(padded(*each) for each in enumerate(row)).rstrip() for row in cells)
