"""The client's side of a cluster: tasks, trees of them, and their failures as one clear line."""

import contextlib
import functools
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from typing import Any

import fastlogreg
from fastlogreg.distributed import worker
from fastlogreg.errors import FastlogregError, OptionError
from fastlogreg.options import RunOptions
from fastlogreg.training.sharded.shards import Shard

try:
    import dask
    import distributed
except ImportError:
    raise FastlogregError("a cluster needs Dask; pip install 'fastlogreg[dask]'") from None

FAN_IN = 4
Future = Any


class Cluster:
    def __init__(self, client: Any, run: RunOptions) -> None:
        self.client = client
        self._check_versions()
        self.seats = _seats(client.nthreads())
        threads = len(self.seats)
        shares = dask.config.get("fastlogreg.shares", max(threads // (run.n_jobs or 1), 1))
        if not isinstance(shares, int) or shares < 1:
            raise OptionError(f"fastlogreg.shares must be a whole number above 0, not {shares!r}")
        self.shares = shares
        self.run = replace(run, scheduler=None, n_jobs=run.n_jobs or 1)  # as a task has it

    def submit(
        self,
        task: Callable[..., Any],
        *futures: Future,
        seat: int | None = None,
        priority: int = 0,
        **given: Any,
    ) -> Future:
        """`task` gets the results of `futures`, and `given`, which Dask does not look into.

        Dask would pile a round's shares on the worker that has their state, so each has a `seat`.
        That is only a preference, which a worker's death overrides.
        """
        at = None if seat is None else [self.seats[seat % len(self.seats)]]
        call = functools.partial(worker.perform, fastlogreg.__version__, task, given)
        # The scheduler keeps what is given, even a model, so that no worker's death can lose it.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            # A new key each time, since the files may have changed since an earlier job.
            key = f"{task.__name__}-{uuid.uuid4().hex}"
            return self.client.submit(
                call, *futures, key=key, priority=priority, workers=at, allow_other_workers=bool(at)
            )

    def for_shares(
        self, task: Callable[..., Any], shares: Sequence[Shard], *futures: Future, **given: Any
    ) -> list[Future]:
        """A task for each share, which gets its `shard` and the `run` too."""
        return [
            self.submit(task, *futures, shard=shard, seat=seat, run=self.run, **given)
            for seat, shard in enumerate(shares)
        ]

    def part(self, future: Future, name: str) -> Future:
        """One attribute of a result, which stays on the workers."""
        return self.submit(worker.attribute, future, name=name)

    def put(self, value: Any) -> Future:
        return self.submit(worker.same, value=value)

    def tree(self, combine: Callable[..., Any], futures: Sequence[Future]) -> Future:
        """Neighbours are combined first, so that no result depends on which task ends when."""
        while len(futures) > 1:
            groups = [futures[at : at + FAN_IN] for at in range(0, len(futures), FAN_IN)]
            futures = [self._combined(combine, group) for group in groups]
        return futures[0]

    def fetch(self, futures: Sequence[Future], part: str) -> list[Any]:
        """One attribute of each result. Of several errors, the first in the input is raised."""
        return in_turn([self.part(each, part) for each in futures])

    def _combined(self, combine: Callable[..., Any], group: Sequence[Future]) -> Future:
        return group[0] if len(group) == 1 else self.submit(combine, *group)

    def _check_versions(self) -> None:
        def version() -> str | None:  # nested, so that it travels whole and needs no package
            import importlib

            try:
                return importlib.import_module("fastlogreg").__version__
            except ImportError:
                return None

        found = {f"the worker at {at}": own for at, own in self.client.run(version).items()}
        found["the scheduler"] = self.client.run_on_scheduler(version)
        for who, own in found.items():
            worker.check_version(who, own, fastlogreg.__version__)


def _seats(threads: dict[str, int]) -> list[str]:
    """An address for each thread: every worker's first, then every worker's second, and so on."""
    turns = range(max(threads.values()))
    return [address for turn in turns for address in sorted(threads) if turn < threads[address]]


def in_turn(futures: Sequence[Future]) -> list[Any]:
    return [future.result() for future in futures]


@contextlib.contextmanager
def connected(run: RunOptions) -> Iterator[Cluster]:
    with contextlib.ExitStack() as stack:
        client = run.scheduler
        if isinstance(client, str) and client:
            client = stack.enter_context(_connect(client))
        elif not isinstance(client, distributed.Client) or client.asynchronous:
            raise OptionError(f"scheduler must be an address or a blocking Client, not {client!r}")
        if client.status != "running":
            raise FastlogregError("the Dask client is closed; pass a new one, or an address")
        try:
            client.wait_for_workers(1, dask.config.get("distributed.comm.timeouts.connect"))
        except TimeoutError:
            raise FastlogregError(
                "the scheduler has no workers; start some with `dask worker ADDRESS`"
            ) from None
        try:
            yield Cluster(client, run)
        except distributed.KilledWorker:
            raise FastlogregError(
                "workers died again and again on one task; give them more memory, or lower --bits"
            ) from None
        except (CancelledError, distributed.comm.CommClosedError):
            raise FastlogregError(
                "the cluster was lost, or cancelled the job; see the scheduler's log"
            ) from None


def _connect(address: str) -> Any:
    try:
        return distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise FastlogregError(
            f"cannot reach a Dask scheduler at {address} ({error}); "
            "check the address, and that `dask scheduler` is running"
        ) from None
