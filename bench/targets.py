"""What a comparison must show: a ratio between our result and the peer's, and a bound on it."""

from dataclasses import dataclass

from bench.measure import Result


@dataclass(frozen=True)
class Faster:
    """At least so many times as fast; with ``loss_slack``, at a loss at most that share higher."""

    times: float
    loss_slack: float | None = None

    def ratio(self, ours: Result, peer: Result) -> float:
        return peer.seconds / ours.seconds

    def met(self, ratio: float, ours: Result, peer: Result) -> bool:
        accurate = self.loss_slack is None or ours.loss <= peer.loss * (1 + self.loss_slack)
        return ratio >= self.times and accurate

    def __str__(self) -> str:
        return f"{self.times:g}x as fast" + ("" if self.loss_slack is None else ", loss no worse")


@dataclass(frozen=True)
class Within:
    """At most so many times the peer's time."""

    times: float

    def ratio(self, ours: Result, peer: Result) -> float:
        return ours.seconds / peer.seconds

    def met(self, ratio: float, ours: Result, peer: Result) -> bool:
        return ratio <= self.times

    def __str__(self) -> str:
        return f"at most {self.times:g}x the time"


@dataclass(frozen=True)
class FlatMemory:
    """Under a ceiling, and barely above the peak of a run on fewer rows."""

    megabytes: float = 500
    growth: float = 1.1

    def ratio(self, ours: Result, peer: Result) -> float:
        return ours.megabytes / peer.megabytes

    def met(self, ratio: float, ours: Result, peer: Result) -> bool:
        return ratio <= self.growth and ours.megabytes < self.megabytes

    def __str__(self) -> str:
        return f"at most {self.growth:g}x the memory, under {self.megabytes:g} MB"


Target = Faster | Within | FlatMemory
