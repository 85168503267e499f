"""What a kernel says: debug_print, and the checks of checkify and debug_check."""

import string
from collections.abc import Iterator, Sequence
from typing import Any

from tegula._pallas import _private, _refs
from tegula._pallas._ir import Tile, Writer
from tegula._pallas._jaxpr import Step, UnsupportedError, rule


@rule("debug_print")
def _debug_print(
    step: Step,
    *operands: Any,
    fmt: str,
    in_tree: Any,
    static_args: Any,
    has_placeholders: bool,
    **_layout: Any,
) -> None:
    values = [x if isinstance(x, Tile) else _refs.read(x) for x in operands]
    arguments, keywords = _private.merge_print_arguments(in_tree, values, static_args)
    if not has_placeholders:
        fmt += " {}" * len(arguments)
    message, tiles = _format(fmt, arguments, keywords)
    if shapes := {tile.shape for tile in tiles} - {()}:
        _print_elements(step.writer, message, tiles, shapes)
    else:
        step.writer.print(message, *tiles)


def _print_elements(writer: Writer, message: str, tiles: Sequence[Tile], shapes: set[Any]) -> None:
    """Print a line for each element, which starts with its index."""
    if len(shapes) > 1:
        raise UnsupportedError("a debug_print of arrays of different shapes")
    (shape,) = shapes
    if 0 not in shape:
        index = [writer.iota("i64", shape, axis) for axis in range(len(shape))]
        writer.print(f"[{', '.join(['{}'] * len(shape))}] {message}", *index, *tiles)


@rule("check")
def _check(step: Step, *operands: Tile, err_tree: Any, debug: bool) -> None:
    if debug and not _private.are_debug_checks_on():
        return
    for has_failed, fmt, arguments, keywords in _private.checkify_errors(err_tree, operands):
        message, tiles = _format(fmt, arguments, keywords)
        if has_failed.shape or any(tile.shape for tile in tiles):
            raise UnsupportedError("a check whose condition or message holds an array")
        step.writer.check(~has_failed, message, *tiles)


def _format(fmt: str, arguments: Sequence[Any], keywords: dict[str, Any]) -> tuple[str, list[Tile]]:
    """Turn a Python format into a message of the IR, in which each "{}" is the next tile."""
    message, tiles = "", []
    for piece in _pieces(fmt, arguments, keywords):
        if isinstance(piece, Tile):
            message += "{}"
            tiles.append(piece)
        else:
            is_split = message.endswith("{") and piece.startswith("}")
            message += " " * is_split + piece.replace("{}", "{ }")
    return message, tiles


def _pieces(fmt: str, arguments: Sequence[Any], keywords: dict[str, Any]) -> Iterator[str | Tile]:
    formatter, unnamed = string.Formatter(), iter(range(len(fmt)))
    for text, field, specification, conversion in formatter.parse(fmt):
        yield text
        if field is None:
            continue
        value, _ = formatter.get_field(field or str(next(unnamed)), arguments, keywords)
        if isinstance(value, Tile) and not specification and not conversion:
            yield value
        elif isinstance(value, str | int | float):
            yield format(formatter.convert_field(value, conversion), specification or "")
        else:
            raise UnsupportedError(f"the format {fmt!r}: only a plain {{}} can print an array")
