"""A pool of workers that runs tasks on each other's results."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, Protocol

from fastlogreg.options import RunOptions
from fastlogreg.sharding.shards import Shard

FAN_IN = 4


class Future(Protocol):
    """The result of a task, which stays on the workers until it is asked for."""

    def result(self) -> Any: ...


class WorkerPool(ABC):
    """Runs tasks somewhere. A task must not change its arguments, since it may be run again."""

    def __init__(self, n_shards: int, run: RunOptions) -> None:
        self.n_shards = n_shards
        self.run = replace(run, scheduler=None, n_jobs=run.n_jobs or 1)  # as a task has it

    @abstractmethod
    def submit(
        self,
        task: Callable[..., object],
        *futures: Future,
        worker_index: int | None = None,
        priority: int = 0,
        **given: object,
    ) -> Future:
        """Call `task` with the results of `futures`, and with `given` as keywords."""

    def map_shards(
        self, task: Callable[..., object], shards: Sequence[Shard], *futures: Future, **given: Any
    ) -> list[Future]:
        """A task for each shard, which gets its `shard` and the `run` too."""
        return [
            self.submit(task, *futures, shard=shard, worker_index=index, run=self.run, **given)
            for index, shard in enumerate(shards)
        ]

    def put(self, value: object) -> Future:
        """Send a value to the workers."""
        return self.submit(_identity, value=value)

    def attribute(self, future: Future, name: str) -> Future:
        """One attribute of a result."""
        return self.submit(_attribute, future, name=name)

    def fetch(self, futures: Sequence[Future], name: str) -> list[Any]:
        """One attribute of each result, brought here."""
        return gather([self.attribute(each, name) for each in futures])

    def reduce(self, combine: Callable[..., object], futures: Sequence[Future]) -> Future:
        """Combine results in a fixed tree, so that the total does not depend on their timing."""
        while len(futures) > 1:
            groups = [futures[at : at + FAN_IN] for at in range(0, len(futures), FAN_IN)]
            futures = [self.submit(combine, *own) if len(own) > 1 else own[0] for own in groups]
        return futures[0]


Connect = Callable[[RunOptions], AbstractContextManager[WorkerPool]]


def gather(futures: Sequence[Future]) -> list[Any]:
    """The results. Of several errors, the first in the input is raised."""
    return [future.result() for future in futures]


def _identity(value: object) -> object:
    return value


def _attribute(result: object, name: str) -> object:
    return getattr(result, name)
