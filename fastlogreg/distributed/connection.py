"""The client's side of a Dask cluster: submitting tasks, and their failures as one clear line."""

import contextlib
import functools
import uuid
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from typing import Any

import fastlogreg
from fastlogreg.distributed import worker
from fastlogreg.errors import FastlogregError, OptionError
from fastlogreg.options import RunOptions
from fastlogreg.sharding.pool import Future, WorkerPool

try:
    import dask
    import distributed
except ImportError:
    raise FastlogregError("a cluster needs Dask; pip install 'fastlogreg[dask]'") from None


class DaskPool(WorkerPool):
    """The workers of a Dask cluster."""

    def __init__(self, client: distributed.Client, run: RunOptions) -> None:
        self.client = client
        self._check_versions()
        self.threads = _thread_addresses(client.nthreads())
        n_shards = dask.config.get(
            "fastlogreg.shares", max(len(self.threads) // (run.n_jobs or 1), 1)
        )
        if not isinstance(n_shards, int) or n_shards < 1:
            raise OptionError(f"fastlogreg.shares must be a whole number above 0, not {n_shards!r}")
        super().__init__(n_shards, run)

    def submit(
        self,
        task: Callable[..., Any],
        *futures: Future,
        worker_index: int | None = None,
        priority: int = 0,
        **given: Any,
    ) -> Future:
        # Dask would pile a round's shards on the worker that has their state. A worker is only a
        # preference, which its death overrides.
        at = None if worker_index is None else [self.threads[worker_index % len(self.threads)]]
        call = functools.partial(worker.perform, fastlogreg.__version__, task, given)
        # The scheduler keeps what is given, even a model, so that no worker's death can lose it.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            # A new key each time, since the files may have changed since an earlier job.
            key = f"{task.__name__}-{uuid.uuid4().hex}"
            return self.client.submit(
                call, *futures, key=key, priority=priority, workers=at, allow_other_workers=bool(at)
            )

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


def _thread_addresses(threads: dict[str, int]) -> list[str]:
    """An address for each thread: every worker's first, then every worker's second, and so on."""
    turns = range(max(threads.values()))
    return [address for turn in turns for address in sorted(threads) if turn < threads[address]]


@contextlib.contextmanager
def connected(run: RunOptions) -> Iterator[WorkerPool]:
    """The workers of the scheduler that the options name."""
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
            yield DaskPool(client, run)
        except distributed.KilledWorker:
            raise FastlogregError(
                "workers died again and again on one task; give them more memory, or lower --bits"
            ) from None
        except (CancelledError, distributed.comm.CommClosedError):
            raise FastlogregError(
                "the cluster was lost, or cancelled the job; see the scheduler's log"
            ) from None


def _connect(address: str) -> distributed.Client:
    try:
        return distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise FastlogregError(
            f"cannot reach a Dask scheduler at {address} ({error}); "
            "check the address, and that `dask scheduler` is running"
        ) from None
