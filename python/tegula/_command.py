"""The `tegula` command."""

import argparse
import dataclasses
import json
import sys

import tegula
from tegula import _run


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tegula", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"tegula {tegula.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    run = commands.add_parser(
        "run",
        help="run a Python program with Tegula on",
        usage="tegula run (script | -m module) [argument ...]",
        description="Run a program as python does, with Tegula on for TensorFlow and JAX.",
    )
    run.add_argument("-m", dest="is_module", action="store_true", help="run a module, not a file")
    run.add_argument("script")

    devices = commands.add_parser("devices", help="list the devices that can run kernels")
    devices.add_argument("--json", action="store_true", help="print JSON")
    return parser


def _split(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Cut after the script's name: argparse would alter what follows, such as `--`."""
    if arguments[:1] == ["run"]:
        for position, argument in enumerate(arguments[1:], start=1):
            if not argument.startswith("-"):
                return arguments[: position + 1], arguments[position + 1 :]
    return arguments, []


def _print_devices(*, as_json: bool) -> None:
    devices = tegula.devices()
    if as_json:
        print(json.dumps([dataclasses.asdict(device) for device in devices], indent=2))
        return
    print(f"{'ID':<10}{'DRIVER':<8}{'MEMORY':>10}  NAME")
    for device in devices:
        memory = f"{device.memory_bytes / 2**30:.1f} GiB"
        print(f"{device.id:<10}{device.driver:<8}{memory:>10}  {device.name}")


def main() -> int:
    """Carry out the command line, and return the exit code."""
    own, passed_on = _split(sys.argv[1:])
    options = _make_parser().parse_args(own)
    if options.command == "run":
        return _run.run(options.script, passed_on, is_module=options.is_module)
    _print_devices(as_json=options.json)
    return 0
