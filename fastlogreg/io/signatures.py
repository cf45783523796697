"""Telling JSON from other text, and naming the formats that cannot be read."""

import re

from fastlogreg.errors import DataError
from fastlogreg.options import RunOptions

CONVERT = "save the table as CSV or Parquet"
UNPACK = "unpack it first"
# No pattern may match the start of a table of text, in any encoding.
SIGNATURES = {
    rb".{257}ustar[\0 ][0 ][0\0]": ("a tar archive", UNPACK),
    rb"7z\xbc\xaf\x27\x1c": ("a 7z archive", UNPACK),
    rb"Rar!\x1a\x07": ("a RAR archive", UNPACK),
    rb"\x1f\x9d": ("a file compressed with Unix compress", UNPACK),
    rb"\x02\x21\x4c\x18": ("a file compressed with legacy lz4", UNPACK),
    rb"\x5d\0\0..(\xff{8}|.{5}\0\0\0)": ("a file compressed with legacy lzma", UNPACK),
    rb"\x89LZO\0": ("a file compressed with lzop", UNPACK),
    rb"\xff\x06\0\0sNaPpY|\x82SNAPPY\0": ("a file compressed with Snappy", UNPACK),
    rb"PARE.{0,3}\0": ("encrypted Parquet", "decrypt it first"),
    rb"FEA1\0": ("a Feather file of version 1", "save it as version 2, or as Parquet"),
    rb"Obj\x01.{0,64}avro\.": ("an Avro file", CONVERT),
    rb"SEQ\x06": ("a Hadoop sequence file", CONVERT),
    rb"\xd0\xcf\x11\xe0": ("an Excel or other Office file", CONVERT),
    rb"SQLite format 3\0": ("an SQLite database", CONVERT),
    rb".{8}DUCK.\0\0\0": ("a DuckDB database", CONVERT),
    rb"\x89HDF\r\n": ("an HDF5 file", CONVERT),
    rb"\x93NUMPY": ("a NumPy array", CONVERT),
    rb"\x80[\x02-\x05]": ("a Python pickle", CONVERT),
    rb"(RDX[23]\n)?X\n\0\0\0": ("an R data file", CONVERT),
    rb"<stata_dta>|\$FL[23]@|\0{12}\xc2\xea\x81\x60": ("a Stata, SPSS or SAS file", CONVERT),
    rb"%PDF-[12]": ("a PDF document", CONVERT),
    rb"fastlogreg model.\0\0\0": ("a fastlogreg model", "check the paths"),
}
ZIP_MEMBERS = {
    r"xl/workbook\.(xml|bin)": "an Excel workbook",
    r"META-INF/manifest\.xml": "an OpenDocument file",
    r"Index/Document\.iwa": "a Numbers spreadsheet",
}


def is_json(start: bytes, run: RunOptions) -> bool:
    """Whether text is JSON: most of its first lines are objects, or it starts as JSON does.

    The start is not enough where options describe delimited text, whose first cell may be JSON.
    """
    if b"{" not in start:
        return start.strip() == b"[]"
    lines = [line.strip() for line in start.lstrip().split(b"\n", 16)[:16] if line.strip()]
    objects = sum(line.startswith(b"{") and line.endswith(b"}") for line in lines)
    opening = rb'\s*(\[\s*)?\{\s*"([^"\\]|\\.)*"\s*:'
    return 2 * objects > len(lines) or bool(
        re.match(opening, start) and not (run.sep or run.columns)
    )


def refuse_other_formats(start: bytes) -> None:
    """Raise if these first bytes are those of a known format that is not text."""
    if not re.search(rb"[\0\x02-\x08\x80-\xff]", start[:512]):  # to spare compiling patterns
        return
    for signature, (kind, fix) in SIGNATURES.items():
        if re.match(signature, start, re.DOTALL):
            raise DataError(f"this is binary data: {kind}; {fix}")


def refuse_zipped_formats(members: list[str]) -> None:
    """Raise if a zip with these members is a spreadsheet."""
    for pattern, kind in ZIP_MEMBERS.items():
        if any(re.fullmatch(pattern, member) for member in members):
            raise DataError(f"this is {kind}; {CONVERT}")
