"""Numbers as people type them, and the named columns of a spreadsheet. The decimal sign is always a point."""

import csv
import re

from handkb.support.errors import InputError


def numbers_in(text: str) -> list[float] | None:
    """The numbers between commas, semicolons, spaces, brackets and quotes; or None if the text holds anything else."""
    try:
        return list(map(float, re.findall(r"""[^][\s,;"'()]+""", text.replace("\N{MINUS SIGN}", "-"))))
    except ValueError:
        return None


def comma_hint(text: str) -> str:
    """The end of a message about this text's numbers, if a comma in one of them may be the cause."""
    suspect = re.search(r"(?<![\d,.])\d+(?:\.\d{3})?,\d+(?:\.\d+)?(?![\d.]|,\d)|(?<![\d.])[1-9],\d{3}\.\d+", text)
    advice = "write numbers with a decimal point, not a decimal comma, and with no thousands separator"
    return f"; the comma in {suspect[0]} parts two numbers, so {advice}" if suspect else ""


def named_rows(text: str, *columns: str) -> list[dict[str, str]] | None:
    """The rows below the first line that names all these columns, by lower-case names; or None if no line does."""
    lines = text.splitlines()
    for start, line in enumerate(lines, 1):
        header = line.lstrip("# ")
        separator = next((sign for sign in ";\t," if sign in header), " ")
        cells = {name.strip(" \"'").lower() for name in header.split(separator)}
        if set(columns) <= cells and not any(map(numbers_in, cells)):
            below = [row.strip() if separator == " " else row for row in (header, *lines[start:])]
            break
    else:
        return None
    try:
        names, *rows = csv.reader(below, delimiter=separator, skipinitialspace=True)
    except csv.Error as error:
        raise InputError(f"not a table ({error})") from error
    names = [name.strip(" '").lower() for name in names]
    for number, row in enumerate(rows, start + 1):
        if any(row[len(names) :]):
            raise InputError(f"line {number} has {len(row)} cells for {len(names)} columns; is a comma in a number?")
        if bracketed := [cell for cell in row if re.fullmatch(r"\s*\(\d*\.\d+\)\s*", cell)]:
            raise InputError(f"line {number} holds {bracketed[0]}; write a negative number with a minus, not brackets")
    if twice := [name for name in columns if names.count(name) > 1]:
        raise InputError(f"has two columns named {twice[0]}")
    return [dict(zip(names, row, strict=False)) for row in rows if len(row) > 1 or "".join(row).strip()]
