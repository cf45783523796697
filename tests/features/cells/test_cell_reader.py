import weakref

import numpy as np
import pyarrow as pa

from fastlogreg.features.cells.cell_reader import CellReader, cells_of
from fastlogreg.features.cells.modes import TEXT
from fastlogreg.io.chunk import ChunkCache


def test_a_reader_holds_its_dictionary_even_if_the_cache_drops_it():
    """As it does when two threads read the same dictionary at once."""
    cache, seeds = ChunkCache(), np.ones(1, np.uint64)
    reader = CellReader(4, seeds, cache)
    reader.add(pa.array(["a", "b", "a", "b"]).dictionary_encode(), 0, TEXT)
    [(_, own, _)] = cache.dictionaries.values()
    entries = weakref.ref(own)
    del own
    cache.dictionaries.clear()
    assert entries() is not None
    plain = cells_of(pa.array(["a", "b", "a", "b"]), seeds, TEXT)
    assert (reader.read().keys[0, :4] == plain.keys[0, :4]).all()
