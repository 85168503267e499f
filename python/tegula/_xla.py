"""Gives XLA the handlers of src/xla/. This is cheap, and all that exported programs need."""

import functools
import importlib.util
import pkgutil
import re
from pathlib import Path

import jax

from tegula import _native

TARGET = "tegula_kernel"
REQUEST_TARGET = "tegula_request"

# The last version of the FFI that was seen to accept the handler's, and to have the same structs.
NEWEST_API = (0, 5)


@functools.cache
def register() -> None:
    """Raise ImportError if this XLA might refuse the handler."""
    ours, handler, type_id, type_info, request_handler = _native.xla_handler()
    # XLA looks at the version only when its CPU back end starts, and then refuses to start.
    if not ours <= (theirs := _api_version()) <= NEWEST_API:
        raise ImportError("its FFI has version {}.{}".format(*theirs))
    jax.ffi.register_ffi_type(f"{TARGET}_state", {"type_id": type_id, "type_info": type_info})
    jax.ffi.register_ffi_target(TARGET, {"instantiate": handler, "execute": handler})
    jax.ffi.register_ffi_target(REQUEST_TARGET, request_handler)
    if _drives_cuda():
        _native.leave_to_framework("cuda")


def _drives_cuda() -> bool:
    """Whether JAX will take NVIDIA's cards itself. Asking its back ends would start them."""
    platforms = set((jax.config.values["jax_platforms"] or "gpu").split(","))
    plugins = importlib.util.find_spec("jax_plugins")
    if not platforms & {"cuda", "gpu"} or not plugins:
        return False
    modules = pkgutil.iter_modules(plugins.submodule_search_locations or [])
    return any(module.name.startswith("xla_cuda") for module in modules)


def _api_version() -> tuple[int, ...]:
    """jaxlib states it nowhere but in its header."""
    try:
        header = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_bytes()
    except OSError as error:
        raise ImportError(f"its FFI header cannot be read: {error}") from None
    numbers = re.findall(rb"#define XLA_FFI_API_(?:MAJOR|MINOR) (\d+)", header)
    if len(numbers) != 2:
        raise ImportError("its FFI header states no version")
    return tuple(map(int, numbers))
