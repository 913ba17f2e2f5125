"""Calling a function in another process, so that a crash or a time limit ends only that call.

The process is a new interpreter, since a fork would inherit the locks of JAX's and OpenMP's threads. It serves one
call after another, and so keeps what it has imported and compiled.
"""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from importlib import import_module
from multiprocessing.connection import Connection

import torch

from ppl_models.core import InputError, Keys, described
from ppl_models.studies.sending import CannotTravel, borrowing, packed, users_modules

IDLE_SECONDS, LOOK_SECONDS = 30, 0.2
_idle: dict[Worker, threading.Timer] = {}
_turn = threading.Lock()
_parent: Connection | None = None  # in a worker


class Crashed(Exception):
    """The process died, or the call raised."""


class TimedOut(Exception):
    """A `limited` block took too long."""


class Worker:
    def __init__(self) -> None:
        self.connection, theirs = multiprocessing.Pipe()
        with theirs:
            program = f"from {__name__} import serve; serve({theirs.fileno()})"
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", program],
                stdin=subprocess.PIPE,  # whose end tells it that this process has gone
                pass_fds=[theirs.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                start_new_session=True,
            )

    def answer(self, call: bytes) -> tuple[str, object]:
        deadline = None
        with suppress(EOFError, OSError):
            self.connection.send_bytes(call)
            while self.process.poll() is None:
                if self.connection.poll(LOOK_SECONDS):
                    kind, content = self.connection.recv()
                    if kind == "import":
                        self.connection.send_bytes(packed(sys.modules[content]))
                    elif kind == "limit":
                        deadline = None if content is None else time.monotonic() + content
                    else:
                        return kind, content
                elif deadline and time.monotonic() > deadline:
                    raise TimedOut
        status = self.process.wait()
        raise Crashed(f"Its process died ({signal.strsignal(-status) if status < 0 else f'exit status {status}'}).")

    def close(self) -> None:
        with self.connection, self.process, suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)  # with any that the user's code started


def isolated[Result](function: Callable[[], Result]) -> Result:
    """Its result, or its InputError. It may also raise Crashed, TimedOut or CannotTravel."""
    if os.name != "posix":
        raise CannotTravel("this system cannot hand a pipe to another process")
    settings = torch.get_default_dtype(), torch.get_num_threads(), trained_parameters()
    call = packed((packed((function, *settings)), list(users_modules())))
    worker = _take_idle() or Worker()
    try:
        kind, content = worker.answer(call)
    except BaseException:
        worker.close()
        raise
    with _turn:
        _idle[worker] = timer = threading.Timer(IDLE_SECONDS, close_idle, [worker])
        timer.daemon = True
        timer.start()
    if kind == "result":
        return content  # type: ignore[return-value]
    raise {"refused": InputError, "raised": Crashed, "unread": CannotTravel}[kind](content)


def _take_idle(wanted: Worker | None = None) -> Worker | None:
    with _turn:
        worker = next((each for each in _idle if wanted in (each, None)), None)
        if worker:
            _idle.pop(worker).cancel()
        return worker


def close_idle(only: Worker | None = None) -> None:
    while worker := _take_idle(only):
        worker.close()


def trained_parameters() -> Keys | None:
    """What Pyro's global store holds, if anything. A user's code may read it."""
    state = sys.modules["pyro"].get_param_store().get_state() if "pyro" in sys.modules else None
    return state if state and state["params"] else None


@contextmanager
def limited(seconds: float | None) -> Iterator[None]:
    """In an isolated call, the process is killed if this block takes longer."""
    if _parent:
        _parent.send(("limit", seconds))
    try:
        yield
    finally:
        if _parent:
            _parent.send(("limit", None))


def serve(pipe: int) -> None:
    global _parent
    _parent = Connection(pipe)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    while True:
        answer = _next_answer(_parent)
        sys.stdout.flush()
        _parent.send(answer)


def _next_answer(connection: Connection) -> tuple[str, object]:
    def borrow(name: str) -> object:
        connection.send(("import", name))
        return connection.recv()

    try:
        call, modules = connection.recv()
    except EOFError:
        os._exit(0)
    with borrowing(modules, borrow):
        try:
            function, dtype, threads, parameters = pickle.loads(call)  # noqa: S301 - from the process that made this one
        except Exception as error:
            return "unread", described(error)
        torch.set_default_dtype(dtype)
        torch.set_num_threads(threads)
        try:
            with import_module("pyro").get_param_store().scope(parameters) if parameters else nullcontext():
                return "result", function()
        except pickle.PicklingError as error:  # it starts processes of its own, which cannot find its functions
            return "unread", described(error)
        except Exception as error:
            return "refused" if isinstance(error, InputError) else "raised", described(error)


def _end_with_parent() -> None:
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)
