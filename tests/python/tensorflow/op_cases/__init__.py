"""The table of cases for test_ops.py. Each module here adds those of one family of ops."""

import importlib
import pkgutil

from .table import BAD, GOOD, LEFT, Known, rng

__all__ = ["BAD", "GOOD", "LEFT", "Known"]

first_state = rng.bit_generator.state
for module in pkgutil.iter_modules(__path__):
    # So that a new case changes no inputs in other modules.
    rng.bit_generator.state = first_state
    importlib.import_module(f".{module.name}", __name__)
