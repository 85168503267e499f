"""These tests need a process with eight host devices, which test_tpu_copies.py starts for them."""

import os

if os.environ.get("JAX_NUM_CPU_DEVICES") != "8":
    collect_ignore_glob = ["*"]
