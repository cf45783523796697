"""From a block of JSON lines to a chunk.

pyarrow parses the regular columns. Python's `json` parses the values of the other keys, or else
the whole block, if pyarrow refuses it.
"""

import codecs
import contextlib
import json
from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.json

from fastlogreg.errors import DataError
from fastlogreg.io.chunk import Chunk, RowError
from fastlogreg.io.csv.dialect import NOT_UTF8
from fastlogreg.io.json.columns import JsonColumn, json_column, schema_of
from fastlogreg.io.json.outline import BROKEN, EMPTY, MAX_DEPTH, Outline
from fastlogreg.io.keys import KeyColumns
from fastlogreg.io.lines import LineBlock
from fastlogreg.io.nested import field_at
from fastlogreg.io.values import array_of

PARSED_BYTES = 1 << 19  # by pyarrow at a time, in the cache; it refuses a line that is longer
FIX = "fix it, or use --on-bad-rows skip"


class JsonPlan(NamedTuple):
    """The wanted columns among some keys."""

    keys: KeyColumns
    columns: list[JsonColumn]

    @classmethod
    def of(cls, keys: KeyColumns, names: list[str]) -> "JsonPlan":
        """The plan for the columns of these names."""
        return cls(keys, [json_column(keys, name) for name in names])

    @property
    def irregular(self) -> list[JsonColumn]:
        """The columns that are there, but not for pyarrow to parse."""
        return [column for column in self.columns if column.matches and not column.is_regular]


class JsonContext(NamedTuple):
    """What the blocks of one file share."""

    names: list[str]
    asked: list[str]
    skip_bad_rows: bool
    plan: JsonPlan | None  # if all the keys are known


def outline_of(block: LineBlock, skip: bool, with_members: bool = False) -> tuple[bytes, Outline]:
    """A block's text, with `{}` for each broken line if it may be skipped, and its outline.

    The grades are those of the lines as they were.
    """
    text, outline = block.text, Outline.of(block.data, with_members)
    block.set_line_count(len(outline.grades))
    if not (outline.grades == BROKEN).any():
        return text, outline
    # Files that were joined may each start with a byte order mark.
    text = (b"\n" + text[: block.size]).replace(b"\n" + codecs.BOM_UTF8, b"\n")[1:]
    outline = Outline.of(np.frombuffer(text, np.uint8))
    starts, parts, done = outline.line_starts, [], 0
    for line in np.flatnonzero(outline.grades == BROKEN).tolist():
        if not skip:
            raise _error(block, line, text[starts[line] : starts[line + 1]])
        parts += [text[done : starts[line]], b"{}\n"]
        done = starts[line + 1]
    text = b"".join([*parts, text[done:]])
    mended = Outline.of(np.frombuffer(text, np.uint8), with_members)
    return text, mended._replace(grades=outline.grades)


def _error(block: LineBlock, line: int, text: bytes) -> RowError:
    """Why a line is no row."""
    try:
        value = json.loads(text.decode().rstrip())
    except UnicodeDecodeError:
        return block.error(line, NOT_UTF8)
    except json.JSONDecodeError as error:
        if error.pos >= len(error.doc) or error.msg.startswith("Unterminated"):
            return block.error(line, f"the line ends before its JSON object does; {FIX}")
        cause = f"{error.msg.removesuffix(' at')} at character {error.pos + 1}"
        return block.error(line, f"the line is not valid JSON ({cause}); {FIX}")
    except ValueError:
        return block.error(line, f"the line has a number of too many digits; {FIX}")
    except RecursionError:
        value = {}
    problem = f"is nested over {MAX_DEPTH} deep" if isinstance(value, dict) else "is no JSON object"
    return block.error(line, f"the line {problem}; {FIX}")


class JsonBlock:
    """A block of lines, each an object or blank. Calling it parses them."""

    def __init__(self, context: JsonContext, block: LineBlock) -> None:
        self.context, self.block = context, block

    def __call__(self) -> Chunk:
        block, plan = self.block, self.context.plan
        if plan and not plan.keys.root.kinds and not plan.irregular:  # so it needs no walk
            rows = block.set_line_count()
            with contextlib.suppress(ValueError):
                cells = _with_pyarrow(block.data, plan, rows)
                return Chunk(rows, cells, block.place, progress=block.progress)
        text, outline = outline_of(block, self.context.skip_bad_rows, with_members=True)
        plan = plan or JsonPlan.of(KeyColumns(outline.keys, self.context.asked), self.context.names)
        lines = np.flatnonzero(outline.grades != EMPTY)
        chunk = Chunk(
            len(lines),
            [],
            lambda row: block.place(int(lines[row])),
            rejected=np.flatnonzero(outline.grades[lines] == BROKEN).tolist(),
            skips=self.context.skip_bad_rows,
            passed_over=+Counter({"blank line": len(outline.grades) - len(lines)}),
            progress=block.progress,
        )
        data, columns = np.frombuffer(text, np.uint8, outline.line_starts[-1]), plan.irregular
        try:
            chunk.cells = _with_pyarrow(data, plan, chunk.rows)
            values = {key: _values_of(text, outline, lines, key) for key in _top_keys(columns)}
        except ValueError:
            chunk.cells = [pa.nulls(chunk.rows, column.type) for column in plan.columns]
            objects = self._objects(chunk, text, outline, lines)
            columns = [column for column in plan.columns if column.matches]
            values = {key: [each.get(key) for each in objects] for key in _top_keys(columns)}
        for column in columns:
            array = array_of(_column_values(chunk, plan.keys, column.name, values), column.type)
            for index, each in enumerate(plan.columns):
                chunk.cells[index] = array if each is column else chunk.cells[index]
        return chunk

    def _objects(
        self, chunk: Chunk, text: bytes, outline: Outline, lines: np.ndarray
    ) -> list[dict[Hashable, object]]:
        """Each row as a dict, with an empty one for each that it rejects."""
        objects, starts = [], outline.line_starts.tolist()
        for row, line in enumerate(lines.tolist()):
            own = text[starts[line] : starts[line + 1]]
            try:
                objects.append(json.loads(own.decode()))
            except ValueError:
                if not chunk.skips:
                    raise _error(self.block, line, own) from None
                objects.append({})
                chunk.rejected.append(row)
        return objects


def _with_pyarrow(data: np.ndarray, plan: JsonPlan, rows: int) -> list[pa.Array]:
    """The regular columns, and nulls for the others. Raises ValueError if pyarrow refuses."""
    if data.max() >= 0x80:
        str(data.data, "utf-8")  # which pyarrow does not check
    regular = [column for column in plan.columns if column.is_regular]
    table = pyarrow.json.read_json(
        pa.BufferReader(pa.py_buffer(data)),
        pyarrow.json.ReadOptions(use_threads=False, block_size=PARSED_BYTES),
        pyarrow.json.ParseOptions(schema_of(regular), unexpected_field_behavior="ignore"),
    )
    if len(table) != rows or not rows:
        raise ValueError("pyarrow counts the rows otherwise")
    fields = {
        name: cells.chunk(0)
        for name, cells in zip(table.column_names, table.combine_chunks().columns, strict=True)
    }
    return [
        field_at(fields[each.matches[0].path[0]], each.matches[0].path[1:])
        if each.is_regular
        else pa.nulls(rows, each.type)
        for each in plan.columns
    ]


def _top_keys(columns: list[JsonColumn]) -> set[Hashable]:
    return {match.path[0] for column in columns for match in column.matches}


def _values_of(text: bytes, outline: Outline, lines: np.ndarray, key: Hashable) -> list[object]:
    """A top-level key's value in each row. Of two in one row, the last counts."""
    members = outline.members
    members = members[np.isin(members[:, 0], outline.entries.get(str(key), []))]
    starts, ends = members[:, 1], members[:, 2]
    parts = [text[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
    found = json.loads(f"[{b','.join(parts).decode()}]")
    rows = np.searchsorted(outline.line_starts[lines], starts, "right") - 1
    return list(map(dict(zip(rows.tolist(), found, strict=True)).get, range(len(lines))))


def _column_values(
    chunk: Chunk, keys: KeyColumns, name: str, values: dict[Hashable, list[object]]
) -> list[object]:
    try:
        return keys.values(name, values, chunk.rows)
    except DataError:  # two keys clash in some rows
        found: list[object] = [None] * chunk.rows
    for row in range(chunk.rows):
        try:
            [found[row]] = keys.values(name, {key: [own[row]] for key, own in values.items()}, 1)
        except DataError as error:
            if not chunk.skips:
                raise chunk.error(row, str(error)) from None
            chunk.rejected.append(row)
    return found
