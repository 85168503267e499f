"""The `tegula` command."""

import argparse
import signal
import sys
from pathlib import Path

import tegula
from tegula import _native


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
        usage="tegula run [--trace FILE] (script | -m module) [argument ...]",
        description="Run a program as python does, with Tegula on for TensorFlow and JAX.",
        allow_abbrev=False,
    )
    explain = commands.add_parser(
        "explain",
        help="run a program, and say what Tegula did",
        usage="tegula explain [--html FILE] [--trace FILE] (script | -m module) [argument ...]",
        description="Run a program, and list its clusters, what was left, and its kernels.",
        allow_abbrev=False,
    )
    explain.add_argument("--html", metavar="FILE", help="also write a page, with a chart")
    for each in (run, explain):
        each.add_argument("--trace", metavar="FILE", help="write a Chrome trace")
        each.add_argument(
            "-m", dest="is_module", action="store_true", help="run a module, not a file"
        )
        each.add_argument("script")

    cache = commands.add_parser("cache", help="show or clear the code cache")
    cache.add_argument("action", nargs="?", choices=("show", "clear"), default="show")
    cache.add_argument("--json", action="store_true", help="print JSON")

    devices = commands.add_parser("devices", help="list the host and its accelerators")
    form = devices.add_mutually_exclusive_group()
    form.add_argument(
        "--drivers", action="store_true", help="list what Tegula's drivers can run on"
    )
    form.add_argument("--resources", action="store_true", help="print them for `ray start`")
    devices.add_argument("--json", action="store_true", help="print JSON")

    doctor = commands.add_parser(
        "doctor",
        help="check the compiler, cache, drivers and frameworks",
        description="Try all that Tegula needs. Exit with 1 if something fails.",
    )
    doctor.add_argument("--json", action="store_true", help="print JSON")

    mesh = commands.add_parser("mesh", help="show a mesh's rings and hops, beside TensorFlow's")
    mesh.add_argument("shape", nargs="?", help="like 4x8; by default one ring of all cores")
    mesh.add_argument("--topology", metavar="XxYxZxCORES", help="by default this machine's")
    mesh.add_argument("--wrap", action="store_true", help="that topology is a torus")
    mesh.add_argument("--names", help="of the dimensions, like batch,model")
    mesh.add_argument("--svg", metavar="FILE", help="also draw the rings")
    mesh.add_argument("--json", action="store_true", help="print JSON")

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
    if arguments[:1] in (["run"], ["explain"]):
        for position, argument in enumerate(arguments[1:], start=1):
            if not argument.startswith("-") and arguments[position - 1] not in (
                "--html",
                "--trace",
            ):
                return arguments[: position + 1], arguments[position + 1 :]
    return arguments, []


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


def _list_devices(options: argparse.Namespace) -> None:
    from tegula import _tables

    if options.resources:
        _tables.print_resources()
    elif options.drivers:
        _tables.print_drivers(as_json=options.json)
    else:
        _tables.print_hardware(as_json=options.json)


def _show_mesh(options: argparse.Namespace) -> None:
    from tegula.mesh import _command

    _command.run(options)


def _show_cache(options: argparse.Namespace) -> None:
    from tegula import _tables

    _tables.print_cache(clears=options.action == "clear", as_json=options.json)


def _start_watching(options: argparse.Namespace) -> None:
    if options.trace or options.command == "explain":
        from tegula import _watching

        _watching.start(options)


def _report(options: argparse.Namespace) -> int:
    actions = {"cache": _show_cache, "devices": _list_devices, "mesh": _show_mesh}
    try:
        actions.get(options.command, _start_watching)(options)
    except (ValueError, OSError) as error:
        print(f"tegula {options.command}: {error}", file=sys.stderr)
        return 2
    return 0


def main() -> int:
    """Carry out the command line, and return the exit code. Each command has its own imports."""
    own, passed_on = _split(sys.argv[1:])
    options = _make_parser().parse_args(own)
    if options.command in ("run", "explain"):
        from tegula import _run

        return _report(options) or _run.run(options.script, passed_on, is_module=options.is_module)
    if options.command == "doctor":
        from tegula import _doctor

        return _doctor.report(as_json=options.json)
    return _test_conformance(options) if options.command == "conformance" else _report(options)
