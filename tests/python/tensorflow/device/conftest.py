"""These tests need a process in device mode, which test_device_mode.py starts for them all.

To run some by hand, set TEGULA_DEVICES. They use its first device.
"""

import os
import sys
from pathlib import Path

if os.environ.get("TEGULA_DEVICES"):
    sys.path.append(str(Path(__file__).parents[1]))
else:
    collect_ignore_glob = ["*"]
