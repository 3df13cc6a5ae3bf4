"""Runs PyTorch on the stacks, a process for each case: all compile at once, then take turns."""

import contextlib
import multiprocessing
import os
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection
from typing import Any

from records import Case

COMPILE_SECONDS = 150
MEASURE_SECONDS = 20


def _serve(case: Case, parent: Connection) -> None:
    # The processes already fill the cores, so none of them starts a pool of its own.
    os.environ.update(TORCHINDUCTOR_COMPILE_THREADS="1", OMP_NUM_THREADS="1")
    try:
        from torch_stack import VERSIONS, Peer  # Slow to import, and only workers need it.

        peer = Peer(case.dtype, case.parameters)
        parent.send({"versions": VERSIONS})
        parent.recv()
        result: dict[str, Any] = {"microseconds": peer.measure()}
        if peer.errors:
            result["error"] = "; ".join(peer.errors)
    except Exception as error:
        result = {"error": f"PyTorch: {type(error).__name__}: {error}"}
    parent.send(result)
    parent.recv()  # Leaving the card now would disturb the next case.


class _Worker:
    def __init__(self, case: Case) -> None:
        context = multiprocessing.get_context("spawn")
        self._case = case
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(case, theirs))
        self._process.start()
        theirs.close()

    def request(self) -> None:
        self._pipe.send(None)

    def answer(self, seconds: float) -> dict[str, Any]:
        """The next message as a record of the case. A worker that fails is ended."""
        try:
            on_time = self._pipe.poll(max(seconds, 0))
            message = self._pipe.recv() if on_time else {"error": "PyTorch ran out of time"}
        except (EOFError, OSError):
            message = {"error": "PyTorch's process died"}
        if "error" in message:
            self.kill()
            self.join()
        case = self._case
        return {"section": case.section, "dtype": case.dtype, "case": case.name, **message}

    def kill(self) -> None:
        self._process.kill()

    def join(self) -> None:
        self._process.join()


def measure(cases: list[Case]) -> Iterator[dict[str, Any]]:
    """Records, as they come. Nothing is timed until every compilation has ended."""
    workers = [_Worker(case) for case in cases]
    try:
        deadline = time.monotonic() + COMPILE_SECONDS
        ready = []
        for worker in workers:
            record = worker.answer(deadline - time.monotonic())
            yield record
            if "error" not in record:
                ready.append(worker)
        for worker in ready:
            with contextlib.suppress(BrokenPipeError):  # The answer reports a worker that died.
                worker.request()
            yield worker.answer(MEASURE_SECONDS)
    finally:
        for worker in workers:
            worker.kill()
        for worker in workers:
            worker.join()
