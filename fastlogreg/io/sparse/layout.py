"""The columns that the sparse formats have, and what each is for."""

from collections.abc import Callable
from typing import NamedTuple

from fastlogreg.io.chunk import Chunk

LABEL, IMPORTANCE, BASE, TAG, QID = "label", "importance", "base", "tag", "qid"
FEATURES = "features"  # all of a LIBSVM line's
DEFAULT = "(default)"  # the namespace that has no name
OTHER = "(other)"  # the namespaces or fields that have no column of their own


class SparseLayout(NamedTuple):
    """What a sparse format says of its columns. Any that is not in `leading` holds features."""

    title: str  # for messages
    leading: tuple[str, ...]  # the cells that come before a line's features
    has_namespaces: bool = False  # so features follow Vowpal Wabbit's rules
    unseen: tuple[str, ...] = ()  # columns that options name, but the first lines do not have
    # Only if the features are a matrix's numbered columns: parses the first lines of the file.
    matrix_sample: Callable[[], Chunk] | None = None
