"""Finding the bytes of a block that give its lines their shape, 64 at a step."""

import numpy as np

from fastlogreg.jit import Lanes, Memory, Var, for_range, store_set_bits, traced_kernel

NEWLINE, SPACE, COLON = b"\n :"
STEP = 64
AHEAD = 2048
BURST = 4  # places written without a branch; the next step overwrites the spare ones
USUAL_GAP = 4  # marks are at least so many bytes apart, in all but the oddest blocks


def find_marks(data: np.ndarray, separators: bytes, odd_colons: bool) -> tuple[np.ndarray, int]:
    """The places of all control characters and of two separators; and the number of lines.

    With `odd_colons`, also of each colon that starts a word or is not its first.
    """
    tally = np.zeros(2, np.int64)
    for room in len(data) // USUAL_GAP, len(data):
        marks = np.empty(room + STEP + BURST, np.int32)
        _fill_marks(data, *separators, odd_colons, marks, tally)
        if tally[0] <= room:
            break
    return marks[: tally[0]], int(tally[1])


@traced_kernel()
def _fill_marks(
    data: Memory, first: Lanes, second: Lanes, odd_colons: Lanes, marks: Memory, tally: Memory
) -> None:
    total, lines = Var(tally.zeros(1)), Var(tally.zeros(1))
    # Whether the last step ended within a word; and within one that has had a colon.
    in_word, carry = (Var(tally.zeros(1).astype(np.uint64)) for _ in range(2))

    def step(text: Lanes, at: Lanes) -> None:
        separators = ((text == first.astype(np.uint8)) | (text == second.astype(np.uint8))).bits()
        words = (text > SPACE).bits() & ~separators
        colons = np.where(odd_colons, (text == COLON).bits(), 0)
        # Adding a colon's bit clears the rest of its word, but for the bits of later colons.
        partial = words + colons
        added = partial + carry.get()
        odd = colons & (added | ~(words << 1 | in_word.get()))
        carry.set((partial < words) | (added < partial))
        in_word.set(words >> 63)

        found = separators | (text < SPACE).bits() | odd
        out = np.minimum(total.get(), marks.size - STEP - BURST)  # past its room, only count
        store_set_bits(marks, out, found, at, BURST)
        total.add(np.bitwise_count(found).astype(np.int64))
        lines.add(np.bitwise_count((text == NEWLINE).bits()))

    whole = data.size & -STEP
    for at in for_range(0, whole, STEP):
        data.prefetch(at + AHEAD)
        step(data.load(at, STEP), at)
    step(data.load_some(whole, STEP, data.size - whole, ord("x")), whole)
    tally.store(0, total.get())
    tally.store(1, lines.get())
