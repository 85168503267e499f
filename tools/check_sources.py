"""Checks the rules that no compiler knows: layers, names, first comments and private imports."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A folder includes only from itself and those before it.
LAYERS = (
    "base",
    "trace",
    "discover",
    "mesh",
    "device",
    "tile",
    "emit",
    "runtime",
    "kernels",
    "collective",
    "graph",
    "ops",
    "tensorflow",
    "xla",
    "python",
)
FRAMEWORK_LAYERS = LAYERS[LAYERS.index("tensorflow") :]
CHIP_LAYERS = ("discover", "device", "emit")


def words(alternatives: str) -> re.Pattern[str]:
    """Match any of some words, also as parts of an identifier."""
    return re.compile(f"(?<![a-z])({alternatives})(?![a-z])", re.IGNORECASE)


FRAMEWORK = words("tensorflow|tf(?!32)|keras|grappler|jax|pallas|xla|(py)?torch")
CHIP = words("avx|sse|neon|x86|arm64|aarch64|amd|intel|nvidia|cuda|musa|opencl")
INCLUDE = re.compile(r'#\s*include "([^"/]*)')
EXTERNAL_FUNCTION = re.compile(r"(?!static|typedef)[A-Za-z_].*?[ *](?!__)(\w*[a-z]\w*)\((?!\*)")
EXTERNAL_PREFIXES = ("tg_", "TF_Init", "SE_Init", "PyInit_")

PRIVATE_JAX = re.compile(r"\bjax\._src\b|\bfrom jax import .*\b_src\b")
HOME_OF_PRIVATE_JAX = Path("tegula/_pallas/_private")


def check_line(layer: str, line: str) -> Iterator[str]:
    allowed = ("tegula", *LAYERS[: LAYERS.index(layer) + 1])
    if (match := INCLUDE.match(line)) and match[1] not in allowed:
        yield f"{layer}/ may not include from {match[1]}"
    if layer not in FRAMEWORK_LAYERS and (match := FRAMEWORK.search(line)):
        yield f"{layer}/ may not name a framework ({match[1]})"
    if layer not in CHIP_LAYERS and (match := CHIP.search(line)):
        yield f"{layer}/ may not name a chip ({match[1]})"
    match = EXTERNAL_FUNCTION.match(line)
    if match and " static " not in line and not match[1].startswith(EXTERNAL_PREFIXES):
        yield f"{match[1]} must be static or start with tg_"


def check_file(path: Path, text: str) -> Iterator[tuple[int, str]]:
    """Yield the line number and the description of each fault. `path` is relative to src/."""
    layer = path.parts[0]
    if layer not in LAYERS:
        yield 1, f"{layer} is not a layer"
        return
    # A source that opens by including its own header has its job described there.
    if not text.startswith(("//", f'#include "{path.with_suffix(".h")}"')):
        yield 1, "the file must start with a comment that says its job"
    guard = "TG_" + re.sub(r"\W", "_", str(path)).upper()
    if path.suffix == ".h" and f"#ifndef {guard}\n#define {guard}\n" not in text:
        yield 1, f"the header must be guarded by {guard}"
    for number, line in enumerate(text.splitlines(), start=1):
        for fault in check_line(layer, line):
            yield number, fault


def check_module(path: Path, text: str) -> Iterator[tuple[int, str]]:
    """The same for Python. `path` is relative to python/."""
    for number, line in enumerate(text.splitlines(), start=1):
        if path.parent != HOME_OF_PRIVATE_JAX and PRIVATE_JAX.search(line):
            yield number, f"JAX's private names belong in {HOME_OF_PRIVATE_JAX}"


def main() -> int:
    root = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent.parent
    parts = [(root / "src", "*.[ch]", check_file), (root / "python", "*.py", check_module)]
    faults = [
        f"{path}:{number}: {fault}"
        for folder, pattern, check in parts
        for path in sorted(folder.rglob(pattern))
        for number, fault in check(path.relative_to(folder), path.read_text())
    ]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
