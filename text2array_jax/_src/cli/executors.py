"""The executor that ``--workers`` or ``--scheduler`` stands for."""

import contextlib
import multiprocessing
import signal
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor, ProcessPoolExecutor

from text2array_jax._src.cli.console import warning_printer
from text2array_jax._src.core.extras import require


def executor_for(
    workers: int | None, scheduler: str | None
) -> contextlib.AbstractContextManager[Executor | None]:
    """A Dask cluster's executor, a process pool, or None to work in this process."""
    if scheduler is not None:
        return _cluster(scheduler)
    if workers is None or workers == 1:
        return contextlib.nullcontext()
    # A fork would copy JAX's threads in whatever state they are in.
    return ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C for all
    warnings.showwarning = warning_printer()


@contextlib.contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    distributed = require("distributed", "dask")
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OSError(f"no Dask scheduler answers at {address!r} ({error})") from None
    with client:
        if not client.nthreads():
            warnings.warn(f"the cluster at {address} has no workers yet: waiting", stacklevel=1)
        try:
            yield client.get_executor()
        except (distributed.KilledWorker, CancelledError) as error:
            raise OSError(f"the cluster at {address} lost its work ({error}): run again") from None
