"""Each test has a machine of its own, with none of the vendors' variables set."""

import os
from unittest import mock

import pytest
import trees


@pytest.fixture(autouse=True)
def tree(tmp_path):
    with mock.patch.dict(os.environ, TEGULA_SYSROOT=str(tmp_path / "root")):
        for name in trees.VARIABLES:
            os.environ.pop(name, None)
        yield trees.Tree(tmp_path / "root")
