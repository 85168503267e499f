"""`tegula explain`, and `tegula run --trace`: a program's run, and then what Tegula did in it."""

import argparse
import atexit
import contextlib
import importlib
import os
import sys
from collections.abc import Callable, Iterator

from tegula import _native, _run
from tegula._explain import explaining


@contextlib.contextmanager
def _tracing(path: str) -> Iterator[None]:
    with open(path, "wb") as file:
        recording = _native.record(False)
        yield
        _native.write_trace(recording, file.fileno())


@contextlib.contextmanager
def _explaining(title: str, page: str | None) -> Iterator[None]:
    if page:
        page = os.path.abspath(page)
        open(page, "a").close()
    with explaining(title) as explanation, contextlib.ExitStack() as stack:

        def note_jit() -> None:
            stack.enter_context(importlib.import_module("tegula.tensorflow._explain").noting_jit())

        _run.after_import("tensorflow", note_jit)
        yield
    if page:
        explanation.save_html(page)
    text = f"\n{explanation}".encode(sys.stdout.encoding, "backslashreplace")
    print(text.decode(sys.stdout.encoding), flush=True)


def _in_this_process(action: Callable[[], object]) -> Callable[[], object]:
    process = os.getpid()
    return lambda: os.getpid() == process and action()


def start(options: argparse.Namespace) -> None:
    """Files that cannot be written fail now. The reports come after the program's last thread."""
    stack = contextlib.ExitStack()
    if options.trace:
        stack.enter_context(_tracing(options.trace))
    if options.command == "explain":
        stack.enter_context(_explaining(options.script, options.html))
    atexit.register(_in_this_process(stack.close))
