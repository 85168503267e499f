"""These tests need a process with four devices, which test_meshes.py starts for them all."""

import os

if not os.environ.get("POCL_DEVICES"):
    collect_ignore_glob = ["*"]
