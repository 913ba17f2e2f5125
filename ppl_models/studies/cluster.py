"""Running a study's chunks on Dask, which reruns those of a worker that dies."""

import logging
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

from ppl_models.core import InputError

CONNECT_SECONDS, PATIENCE = 15, 5
RESUME = "Finished chunks are kept in the output folder: run the same again to resume."


def on_dask[Job, Result](
    work: Callable[[Job], Result], jobs: Sequence[Job], client: object, say: Callable[[str], None]
) -> Generator[tuple[Job, Result]]:
    """Each job with its result, as they finish. `client` is Dask's, or the address of a scheduler."""
    try:
        import distributed
    except ImportError:
        raise InputError("A scheduler needs Dask. Install ppl-models with its `cluster` extra.") from None
    with _connected(client) as connected:
        pending, told = {}, False
        try:
            pending = dict(zip(connected.map(work, jobs, pure=False), jobs, strict=True))
            while pending:
                with suppress(distributed.TimeoutError), connected.as_current():
                    distributed.wait(list(pending), PATIENCE, "FIRST_COMPLETED")
                finished = [future for future in pending if future.done()]
                for future in finished:
                    yield pending.pop(future), future.result()
                idle = not (finished or connected.nthreads())
                if idle and not told:
                    say("The scheduler has no workers. Waiting for one.")
                told = idle
        except distributed.KilledWorker:
            raise InputError(f"A chunk killed several workers, perhaps for want of memory. {RESUME}") from None
        except Exception as error:
            if connected.status == "running" and not isinstance(error, CancelledError | OSError):
                raise
            raise InputError(f"The Dask scheduler was lost. {RESUME}") from None
        finally:
            if connected.status == "running":
                with suppress(OSError):
                    connected.cancel(list(pending))


@contextmanager
def _connected(client: object) -> Iterator[Any]:
    """A client of our own is kept from logging a traceback for each thing that a lost scheduler breaks."""
    import distributed

    if not isinstance(client, str):
        yield client
        return
    loggers = [logging.getLogger(name) for name in ("distributed", "distributed.client", "tornado.application")]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.CRITICAL)
        try:
            own = distributed.Client(client, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot reach a Dask scheduler at {client}: {error}") from None
        with own:
            yield own
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
