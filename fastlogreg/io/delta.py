"""The live files of a Delta Lake table, as the `deltalake` package reads them from its log."""

import os
from urllib.parse import unquote

import pyarrow as pa

from fastlogreg.errors import DataError, quoted
from fastlogreg.io import arrays
from fastlogreg.io.paths import TableEntry, natural
from fastlogreg.runtime import urls

EXPORT = "export it as plain Parquet"
# Features that leave a file's rows as they are. The last two do so only while they are not used.
HARMLESS_FEATURES = {
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
    "columnMapping",
    "deletionVectors",
}


def live_files(folder: str) -> dict[str, TableEntry]:
    """The paths of a table's live files: by partition, and then as they were written."""
    try:
        import deltalake
    except ImportError:
        raise DataError(
            f"{folder} is a Delta Lake table; to read it, pip install 'fastlogreg[delta]'"
        ) from None
    try:
        # pyarrow, which reads the files, takes an endpoint without TLS as it is given.
        options = {"allow_http": "true"} if urls.is_url(folder) else None
        table = deltalake.DeltaTable(folder if options else os.path.abspath(folder), None, options)
        protocol, metadata = table.protocol(), table.metadata()
        schema, actions = pa.schema(table.schema().to_arrow()), pa.table(table.get_add_actions())
        features = set(protocol.reader_features or ())
    except (deltalake.exceptions.DeltaError, OSError) as error:
        cause = " ".join(str(error).split())
        raise DataError(f"cannot read the log of the Delta Lake table {folder}: {cause}") from error
    if unknown := sorted(features - HARMLESS_FEATURES):
        raise DataError(f"{folder} needs the Delta feature {quoted(unknown[0])}; {EXPORT}")
    if metadata.configuration.get("delta.columnMapping.mode", "none") != "none":
        raise DataError(f"{folder} uses Delta's column mapping, which cannot be read; {EXPORT}")
    has_vectors = "deletion_vector" in actions.column_names
    if has_vectors and actions["deletion_vector"].null_count < len(actions):
        raise DataError(
            f"{folder} has rows that are deleted by deletion vectors, which cannot be read; "
            f"apply them with REORG TABLE ... APPLY (PURGE), or {EXPORT}"
        )
    if not len(actions):
        raise DataError(f"{folder}: the Delta Lake table is empty, with no rows")

    keys = metadata.partition_columns
    stored = pa.schema(field for field in schema if field.name not in keys)
    values = [_texts(actions["partition"].combine_chunks().field(key)) for key in keys]
    rows = zip(
        actions["modification_time"].to_pylist(), actions["path"].to_pylist(), *values, strict=True
    )
    files = {}
    for _, path, *own in sorted(rows, key=lambda row: (*map(natural, row[2:]), *row[:2])):
        location = urls.plain(path) if urls.is_url(path) else f"{folder}/{unquote(path)}"
        files[location] = TableEntry(stored, dict(zip(keys, own, strict=True)))
    return files


def _texts(array: pa.Array) -> list[str]:
    cells = arrays.to_bytes(arrays.as_text(array))
    return [cell.decode(errors="surrogateescape") for cell in cells]
