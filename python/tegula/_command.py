"""The `tegula` command."""

import argparse
import dataclasses
import json
import signal
import sys
from pathlib import Path

import tegula
from tegula import _native, _run


class _PrintIncludeDir(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(Path(_native.__file__).with_name("include"))
        parser.exit()


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tegula", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"tegula {tegula.__version__}")
    parser.add_argument(
        "--include-dir", action=_PrintIncludeDir, nargs=0, help="show where the C headers are"
    )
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

    conformance = commands.add_parser(
        "conformance",
        help="test a device and its driver",
        description="Test a device. Exit with 0 if it passes, 1 if it fails, 2 if nothing can run.",
    )
    conformance.add_argument("--device", required=True, metavar="ID", help="such as opencl:0")
    conformance.add_argument("--quick", action="store_true", help="take one case of each kind")
    conformance.add_argument(
        "--filter", metavar="PIECES", help="take the cases whose name has one of these: map,f16"
    )
    conformance.add_argument("--seed", type=int, default=0, help="of the data and of --quick")
    conformance.add_argument("--json", action="store_true", help="print JSON")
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


def _test_conformance(options: argparse.Namespace) -> int:
    # Python's own handler would wait for the suite, which a driver may hang.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        has_passed = _native.conformance(
            options.device, options.seed, options.filter, options.quick, options.json
        )
    except (MemoryError, RuntimeError, UnicodeError) as error:
        print(f"tegula conformance: {error}", file=sys.stderr)
        return 2
    return 0 if has_passed else 1


def main() -> int:
    """Carry out the command line, and return the exit code."""
    own, passed_on = _split(sys.argv[1:])
    options = _make_parser().parse_args(own)
    if options.command == "run":
        return _run.run(options.script, passed_on, is_module=options.is_module)
    if options.command == "conformance":
        return _test_conformance(options)
    _print_devices(as_json=options.json)
    return 0
