"""What the readers of the sparse formats share: their columns, and the way from lines to chunks."""

import functools
import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from typing import ClassVar

import numpy as np

from fastlogreg.io.chunk import Chunk, ChunkTask, rows_per_chunk
from fastlogreg.io.headers import fold
from fastlogreg.io.lines import LineBlock, LineReader
from fastlogreg.io.paths import File, natural
from fastlogreg.io.request import ReadRequest
from fastlogreg.io.sparse import words
from fastlogreg.io.sparse.layout import DEFAULT, OTHER, SparseLayout
from fastlogreg.io.sparse.marks import NEWLINE, find_marks
from fastlogreg.io.sparse.pieces import FAULT, FIRST_BYTE, LINE, cells_of_pieces
from fastlogreg.io.streams import Contents

SAMPLED_BYTES = 1_000_000
MOST_NAMED = 1000  # namespaces or fields with columns of their own
FEW_COLUMNS = 8  # so few that a block's cells are small, however short its lines
CONTROL = 1  # the fault that any line may have
LONG_NAMES = "from here on, namespaces have names too long to put before each feature"
HAS_CONTROL = "the line has a control character, or a carriage return in its middle"


class SparseReader(LineReader):
    """A text format whose lines have a few leading cells and then features."""

    sparse_layout: SparseLayout
    separators: ClassVar[bytes]  # the two bytes that `cut` needs marked
    # A kernel that fills in the rows and pieces of some lines, and returns the number of rows.
    cut: ClassVar[Callable[..., int]]
    name_table = words.name_table({})
    other = -1  # the position of the column `OTHER`

    def __init__(self, file: File, contents: Contents, request: ReadRequest) -> None:
        super().__init__(file, contents, request)
        # Taken by every reader, since two workers that share a file must agree on its chunks.
        self.first_lines = self.sample(SAMPLED_BYTES)

    def chunk_tasks(self, positions: list[int]) -> Iterator[ChunkTask]:
        for block in self.blocks():
            if len(self.names) <= FEW_COLUMNS:
                yield functools.partial(self._parse, block, positions)
                continue
            # Cells take memory even if empty, so short lines must not make too many.
            ends = find_marks(block.data, b"\n\n", odd_colons=False)[0]
            ends, step = ends[block.data[ends] == NEWLINE] + 1, rows_per_chunk(len(self.names))
            block.set_line_count(len(ends))
            for first in range(0, len(ends), step):
                part = slice(ends[first - 1] if first else 0, ends[: first + step][-1])
                yield functools.partial(self._parse, block, positions, part, first)

    @abstractmethod
    def _problem(self, fault: int, line: bytes) -> str:
        """What is wrong with a line that `cut` gave this fault."""

    def _parse(
        self, block: LineBlock, positions: list[int], part: slice | None = None, first_line: int = 0
    ) -> Chunk:
        data = block.data[part] if part else block.data
        marks, lines = find_marks(data, self.separators, self.sparse_layout.has_namespaces)
        if not part:
            block.set_line_count(lines)
        rows = np.empty((lines, 4), np.int32)
        pieces = np.empty((len(marks) + lines * len(self.sparse_layout.leading), 4), np.int32)
        rows = rows[: self.cut(data, marks, self.name_table, self.other, rows, pieces)]
        row_lines, bad = rows[:, LINE] + first_line, np.flatnonzero(rows[:, FAULT])
        if len(bad) and not self.request.skips:
            fault, start = rows[bad[0], [FAULT, FIRST_BYTE]]
            line = data[start:].tobytes().partition(b"\n")[0]
            problem = HAS_CONTROL if fault == CONTROL else self._problem(fault, line)
            raise block.error(int(row_lines[bad[0]]), problem)

        fields, distinct = np.full(len(self.names), -1), list(dict.fromkeys(positions))
        fields[distinct] = range(len(distinct))
        if (spans := cells_of_pieces(data, rows, pieces, fields, self.other)) is None:
            raise block.error(first_line, LONG_NAMES)
        return Chunk(
            len(rows),
            (2 * fields[positions]).tolist(),
            lambda row: block.place(int(row_lines[row])),
            spans,
            rejected=bad.tolist(),
            passed_over=+Counter({"blank or comment line": lines - len(rows)}),
            progress=block.progress,
        )


class NamedFieldsReader(SparseReader):
    """A sparse format whose features come in named groups, each of which is a column.

    The columns are those of the model, or else the usual groups in the table's first lines. Any
    other group goes to the column `OTHER`, with its name in front of each feature.
    """

    def __init__(self, file: File, contents: Contents, request: ReadRequest) -> None:
        super().__init__(file, contents, request)
        leading = self.sparse_layout.leading
        if OTHER not in request.known:
            request.known = [*self._first_columns(), OTHER]
        is_key = set(file.partitions) - set(request.expected)
        named = [name for name in request.known if name not in (*leading, OTHER, *is_key)]
        self.names = [*leading, *named, OTHER]
        self.other = len(self.names) - 1
        self.name_table = words.name_table(
            {_name_of(column): at for at, column in enumerate(named, len(leading))}
        )

    @abstractmethod
    def _names_in(self, line: bytes) -> Iterable[bytes]:
        """The names of a line's groups."""

    def _first_columns(self) -> list[str]:
        """The usual groups in the first lines, and any that an option matches.

        A rare name may be someone's data, so it is not stored.
        """
        text, patterns = self.first_lines, list(map(fold, self.request.named))
        lines = [names for line in text.split(b"\n") if (names := set(self._names_in(line)))]
        counts = Counter(name for names in lines for name in names)
        fewest = min(self.request.min_name_count, len(lines) // 2 + 1)
        columns = [
            column
            for name, count in sorted(counts.items(), key=lambda each: (-each[1], each[0]))
            if (column := self._column_of(name))
            and (count >= fewest or any(fnmatchcase(fold(column), each) for each in patterns))
        ]
        found = columns[:MOST_NAMED]
        taken = set(map(fold, [*found, *self.sparse_layout.leading, OTHER, *self.file.partitions]))
        named = (name for name in self.request.named if not re.search(r"[*?[]", name))
        unseen = tuple({name: None for name in named if fold(name) not in taken})
        if len(text) >= SAMPLED_BYTES:  # or else such a name is a mistake
            self.sparse_layout = self.sparse_layout._replace(unseen=unseen)
        return sorted([*found, *self.sparse_layout.unseen], key=natural)

    def _column_of(self, name: bytes) -> str | None:
        """A group's column, with a bar before a name that is taken; None if it cannot be typed."""
        text = name.decode(errors="surrogateescape")
        if fold(text) in (*self.sparse_layout.leading, DEFAULT, OTHER):
            return f"|{text}"
        return text or DEFAULT if text.isprintable() else None


def _name_of(column: str) -> bytes:
    return b"" if column == DEFAULT else column.removeprefix("|").encode()
