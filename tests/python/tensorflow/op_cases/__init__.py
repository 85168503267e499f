"""The table of cases for test_ops.py. Each module here adds those of one family of ops."""

import importlib
import pkgutil

from .table import BAD, GOOD, LEFT, Known

__all__ = ["BAD", "GOOD", "LEFT", "Known"]

for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f".{module.name}", __name__)
