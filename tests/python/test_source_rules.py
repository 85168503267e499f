"""The checker of layers and names finds each kind of fault."""

import subprocess
import sys
from pathlib import Path

import pytest

CHECKER = Path(__file__).parents[2] / "tools" / "check_sources.py"


@pytest.mark.parametrize(
    ("path", "text", "fault"),
    [
        ("tile/a.c", '// Job.\n#include "base/list.h"\nint *tg_tile_a(void) {\n', None),
        ("emit/a.c", "// For AVX2, passes.\nstatic int helper(void) {\n", None),
        ("tile/a.c", '// Job.\n#include "graph/graph.h"\n', "may not include from graph"),
        ("tile/a.c", '// Job.\n#include "../graph/graph.h"\n', "may not include from .."),
        ("graph/a.c", "// As in TensorFlow.\n", "may not name a framework"),
        ("kernels/a.c", "// Job.\nint a = TG_ISA_AVX512;\n", "may not name a chip"),
        ("base/a.c", "// Job.\nconst char *helper(void) {\n", "must be static"),
        ("base/a.c", "int a;\n", "must start with a comment"),
        ("base/a.h", "// Job.\n", "guarded by TG_BASE_A_H"),
        ("other/a.c", "// Job.\n", "not a layer"),
        ("tegula/_pallas/_private/__init__.py", "from jax._src import core\n", None),
        ("tegula/_pallas/_refs.py", "from jax._src import core\n", "private names belong in"),
    ],
)
def test_checker(tmp_path, path, text, fault):
    file = tmp_path / ("python" if path.endswith(".py") else "src") / path
    file.parent.mkdir(parents=True)
    file.write_text(text)
    result = subprocess.run([sys.executable, CHECKER, tmp_path], capture_output=True, text=True)
    assert result.returncode == (1 if fault else 0), result.stdout + result.stderr
    assert (fault or "") in result.stdout
