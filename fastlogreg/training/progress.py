"""How far a run has come: all that a checkpoint keeps beside its model."""

from dataclasses import dataclass, field


@dataclass
class Progress:
    files: list[str]  # their fingerprints
    start: int  # the rows that the model had learned before this run
    epoch: int = 0
    rows: int = 0  # of the first epoch
    limit: float | None = None  # a loss that counts as divergence
    # By held-out loss: the best epoch of all, and the last in which any setting did better.
    best: int | None = None
    improved: int = 0
    # For steadying the level.
    readings: list[list[float]] = field(default_factory=list)  # the rows done, then each level
    held: list[int] | None = None  # by feature, the slot that it last held for a stretch, or -1
    in_stretches: bool = False
    census: list[int] | None = None  # its rows and its names
