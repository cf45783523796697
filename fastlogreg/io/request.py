"""What a job tells the readers of one table, and what they tally for it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from fastlogreg.io.chunk import ChunkCache
from fastlogreg.io.csv.dialect import Dialect
from fastlogreg.options import RunOptions


@dataclass
class ReadRequest:
    """The options and hints for reading one table, and the state that its readers share."""

    run: RunOptions
    expected: Sequence[str] = ()  # names that help to tell a header from a title
    label: str | None = None  # the column that a file without a header may lack
    named: Sequence[str] = ()  # by the options of a new model
    known: Sequence[str] = ()  # all that the model has met, or else the first file of sparse text
    optional: Sequence[str] = ()  # columns that are empty, if an input of any format lacks them
    min_name_count: int = 1  # of first lines that must have a namespace, for it to be a column
    last_dialect: Dialect | None = None  # serves again for a file that starts alike
    passed_over: Counter[str] = field(default_factory=Counter)
    cache: ChunkCache = field(default_factory=ChunkCache)

    @property
    def asked(self) -> list[str]:
        """The names that the model or the options use."""
        return [*self.expected, *self.named]

    @property
    def skips(self) -> bool:
        """Whether a bad row is counted and left out, rather than an error."""
        return self.run.on_bad_rows == "skip"

    def anew(self) -> "ReadRequest":
        """The same request for another pass, with nothing tallied yet."""
        return replace(self, last_dialect=None, passed_over=Counter(), cache=ChunkCache())
