"""The members of a chunk's lists, as the tokeniser finds them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastlogreg import limits
from fastlogreg.errors import quoted
from fastlogreg.features.cells.columns import Column
from fastlogreg.features.cells.hashing import U64
from fastlogreg.features.cells.tiles import GROUP
from fastlogreg.features.tokens import token_views
from fastlogreg.features.tokens.sources import TokenSource, TokenSyntax
from fastlogreg.features.tokens.tokenizer import VIEW, TokenArrays, TokenScratch, tokenize
from fastlogreg.io.chunk import Chunk

COUNT = 1  # on the last axis of `cells`, after the first member's place


class Members(NamedTuple):
    """What the tokeniser found in some rows of some sources. See `TokenArrays`."""

    cells: np.ndarray
    keys: np.ndarray
    values: np.ndarray
    names: np.ndarray
    faults: np.ndarray
    sources: Sequence[TokenSource]

    @classmethod
    def read(
        cls,
        sources: Sequence[TokenSource],
        rows: np.ndarray,
        per_row: float = 4,
        has_names: bool = False,
        most: int = limits.MAX_FEATURES,
    ) -> "Members":
        """Tokenize some rows. `per_row` guesses their members, and `most` limits a cell's."""
        views = np.array([source.view for source in sources], np.int64)
        scratch, room = TokenScratch.of(most), int(len(rows) * per_row * 1.25) + 64 * GROUP
        cells = np.empty((len(rows), len(sources), 2), np.int32)
        while True:
            names = np.empty((room * has_names, 2), np.int32)
            faults = np.zeros((len(rows), 4), np.int32)
            out = TokenArrays(cells, np.empty(room, U64), np.empty(room), names, faults)
            if tokenize(views, rows, most, out, scratch) >= 0:
                return cls(*out, sources)
            room *= 4

    @property
    def bad_rows(self) -> np.ndarray:
        """The rows that have a bad token, or a cell with too many."""
        return np.flatnonzero(self.faults[:, VIEW])

    def places(self, source: int) -> np.ndarray:
        """The places of all the members of one source, row by row."""
        firsts, counts = self.cells[:, source].T
        return (firsts - counts.cumsum() + counts).repeat(counts) + np.arange(counts.sum())

    def texts(self, source: int, places: np.ndarray, limit: int) -> np.ndarray:
        """The text of some members of a source, cut to a limit."""
        starts, ends = self.names[places].T
        data = self.sources[source].data
        at = starts[:, None] + np.arange(max(min((ends - starts).max(initial=0), limit), 1))
        text = np.where(at < ends[:, None], data.take(at, mode="clip"), 0).astype(np.uint8)
        return text.view(f"S{text.shape[1]}").ravel()

    def bad_token(self, row: int) -> str:
        """The token that made a row bad, quoted."""
        source, _, start, end = self.faults[row].tolist()
        return quoted(self.sources[source - 1].data[start:end].tobytes().decode(errors="replace"))


def reject(chunk: Chunk, rows: np.ndarray, problem: str) -> None:
    """Like `Chunk.reject`, but `problem` is a whole sentence, which quotes no cell first."""
    if not chunk.skips:
        raise chunk.error(int(rows[0]), f"{problem}, or use --on-bad-rows skip")
    chunk.rejected += rows.tolist()


class IndexedValues(NamedTuple):
    """Rows of `index:value` tokens, in CSR form and as written."""

    starts: np.ndarray
    indices: np.ndarray
    values: np.ndarray


def indexed_values(chunk: Chunk, index: int) -> IndexedValues:
    """Read a column whose cells are LIBSVM's tokens. A bad row is rejected, and comes out empty."""
    syntax = TokenSyntax.of(Column("", "weighted", format=" ", mark=":"))
    syntax = syntax._replace(view=syntax.view._replace(gives=token_views.INDEXED))
    [source] = TokenSource.of_chunk(chunk, [(index, syntax)])
    size = len(source.data)  # a token and its blank take at least two bytes, and mostly over six
    longest = size
    if chunk.spans and isinstance(field := chunk.cells[index], int):
        longest = chunk.spans.sizes(field, chunk.rows).max(initial=0)
    most = max(int(longest) // 2 + 1, limits.MAX_FEATURES)  # more would leave holes in the heap
    found = Members.read([source], np.arange(chunk.rows), size / 6 / max(chunk.rows, 1), most=most)
    if len(bad := found.bad_rows):
        reject(chunk, bad, f"{found.bad_token(bad[0])} is not index:value; fix the row")
    starts = np.zeros(chunk.rows + 1, np.int64)
    np.cumsum(found.cells[:, 0, COUNT], out=starts[1:])
    return IndexedValues(
        starts, found.keys[: starts[-1]].view(np.int64), found.values[: starts[-1]]
    )
