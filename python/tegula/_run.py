"""`tegula run`: runs a program as python would, with hooks on its imports of frameworks.

Nothing is turned on sooner, so that the variables which a program sets before such an import, for
the framework or for Tegula, still take effect.
"""

import builtins
import contextlib
import importlib
import importlib.abc
import os
import pkgutil
import runpy
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType, TracebackType

from tegula import _native

# Asking tegula.torch for this name would turn it on.
_INDUCTOR_PALLAS = "torch._inductor.codegen.pallas"


class _NotifyingLoader(importlib.abc.Loader):
    """Stands in for a module's loader, and does the hook's action once the module has run."""

    def __init__(self, loader: importlib.abc.Loader, hook: "_ImportHook") -> None:
        self._loader = loader
        self._hook = hook

    def __getattr__(self, name: str) -> object:
        return getattr(self._loader, name)

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return self._loader.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._loader
        if module.__spec__:
            module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        if self._hook in sys.meta_path:
            sys.meta_path.remove(self._hook)
        self._hook.action()


class _ImportHook(importlib.abc.MetaPathFinder):
    """Stays until the module is really imported: a program may first only look for it."""

    def __init__(self, name: str, action: Callable[[], object]) -> None:
        self.name = name
        self.action = action

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self.name:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if spec := finder.find_spec(name, path, target):
                if spec.loader:
                    spec.loader = _NotifyingLoader(spec.loader, self)
                return spec
        return None


def _serve_exported_programs() -> None:
    """TensorFlow and Keras import JAX wherever it is installed, so this is brief and silent."""
    if not _native.settings()["disable"]:
        with contextlib.suppress(ImportError, AttributeError):
            importlib.import_module("tegula._xla").register()


def _serve_pallas() -> None:
    importlib.import_module("tegula.jax")
    _serve_inductor()


def _serve_inductor() -> None:
    """Inductor imports all of its back ends, and Pallas only for a kernel that is written in it."""
    if _INDUCTOR_PALLAS in sys.modules and "jax.experimental.pallas" in sys.modules:
        importlib.import_module("tegula.torch")


_AFTER_IMPORT: dict[str, Callable[[], object]] = {
    "tensorflow": lambda: importlib.import_module("tegula.tensorflow"),
    "jax": _serve_exported_programs,
    "jax.experimental.pallas": _serve_pallas,
    "jax.pallas": _serve_pallas,
    _INDUCTOR_PALLAS: _serve_inductor,
}


def after_import(name: str, action: Callable[[], object]) -> None:
    """If the module has been imported, that is now."""
    if name in sys.modules:
        action()
    else:
        sys.meta_path.insert(0, _ImportHook(name, action))


def follow_imports() -> None:
    """Turn each back end on when its framework is imported."""
    for name, action in _AFTER_IMPORT.items():
        after_import(name, action)


def _set_first_path(folder: str) -> None:
    if not sys.flags.safe_path:
        sys.path[0] = folder


def _run_module(name: str, *, sets_argv: bool) -> None:
    # What python itself calls. The public functions of runpy take `__main__` away again when
    # they return, and the program's threads and exit handlers may still need it.
    runpy._run_module_as_main(name, sets_argv)  # type: ignore[attr-defined]


def _run_file(main: ModuleType, path: str) -> None:
    if pkgutil.get_importer(path):  # A folder or a zip file.
        sys.path[: 0 if sys.flags.safe_path else 1] = [path]
        _run_module("__main__", sets_argv=False)
        return
    _set_first_path(os.path.dirname(os.path.realpath(path)))
    try:
        with open(path, "rb") as file:
            source = file.read()
    except OSError as error:
        print(f"tegula: can't open file {path!r}: {error.strerror}", file=sys.stderr)
        raise SystemExit(2) from None
    main.__file__ = path
    main.__loader__ = SourceFileLoader("__main__", path)
    exec(compile(source, path, "exec"), vars(main))


def _without_own_frames(traceback: TracebackType | None) -> TracebackType | None:
    while traceback and traceback.tb_frame.f_globals is globals():
        traceback = traceback.tb_next
    return traceback


def run(program: str, arguments: list[str], *, is_module: bool) -> int:
    """Run a file or a module as `__main__`. Return the exit code, or let its SystemExit pass."""
    follow_imports()
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    sys.argv = ["-m" if is_module else program, *arguments]
    try:
        if is_module:
            _set_first_path(os.getcwd())
            _run_module(program, sets_argv=True)
        else:
            _run_file(main, os.path.join(os.getcwd(), program))
    except Exception as error:
        error.__traceback__ = _without_own_frames(error.__traceback__)
        sys.excepthook(type(error), error, error.__traceback__)
        return 1
    return 0
