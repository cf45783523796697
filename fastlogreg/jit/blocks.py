"""Checks on the Python source of `for_range` and `if_` blocks.

A block's body runs once, at compile time, whatever the compiled loop or branch later does. A jump
out of it, or a variable carried out of it, would compile to something other than what it reads as.
"""

import ast
import contextlib
import functools
import inspect
import linecache
import re
from collections.abc import Iterable, Iterator
from types import FrameType

Block = ast.For | ast.With
LOOPS = ast.For, ast.While
SCOPES = ast.FunctionDef, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp


def check_block() -> None:
    """Raise `SyntaxError` if the `for` or `with` that resumed the calling generator is misused.

    A block that yields goes on in its consumer's block, so that is checked too.
    """
    frame = inspect.currentframe()
    frame = frame and frame.f_back
    while frame and frame.f_back and _passes_block_on(frame):
        frame = frame.f_back
        file = frame.f_code.co_filename
        if not _is_contextlib(frame):
            _check_line(file, "".join(linecache.getlines(file, frame.f_globals)), frame.f_lineno)


def _is_contextlib(frame: FrameType) -> bool:
    return frame.f_globals is vars(contextlib)


def _passes_block_on(frame: FrameType) -> bool:
    return bool(frame.f_code.co_flags & inspect.CO_GENERATOR) or _is_contextlib(frame)


@functools.lru_cache(16)
def _parents(source: str) -> dict[ast.AST, ast.AST]:
    nodes = ast.walk(ast.parse(source))
    return {child: node for node in nodes for child in ast.iter_child_nodes(node)}


@functools.cache
def _check_line(file: str, source: str, line: int) -> None:
    parents = _parents(source)
    for block in parents:
        if isinstance(block, Block) and block.lineno <= line <= _end_of_header(block):
            for problem, at in _problems(block, parents):
                raise SyntaxError(problem, (file, at, None, None))


def _end_of_header(block: Block) -> int:
    last = block.iter if isinstance(block, ast.For) else block.items[-1].context_expr
    return last.end_lineno or last.lineno


def _problems(block: Block, parents: dict[ast.AST, ast.AST]) -> Iterator[tuple[str, int]]:
    for jump in _jumps(block.body):
        if isinstance(jump, ast.Continue) and isinstance(block, ast.For):
            continue  # decided at compile time, which is what it reads as
        word = type(jump).__name__.lower()
        yield f"`{word}` cannot leave `for_range` or `if_`; put the rest under `if_`", jump.lineno
    for name in sorted({name for name, is_read in _uses(_repeated(block)) if not is_read}):
        if _is_read_later(name, block, parents):
            yield f"`{name}` is set in `for_range` or `if_` and read later; use `Var`", block.lineno


def _jumps(nodes: Iterable[ast.AST], in_loop: bool = False) -> Iterator[ast.stmt]:
    """The statements that jump out of the nodes."""
    for node in nodes:
        if isinstance(node, ast.Return | ast.Break | ast.Continue):
            if isinstance(node, ast.Return) or not in_loop:
                yield node
        elif not isinstance(node, SCOPES):
            yield from _jumps(ast.iter_child_nodes(node), in_loop or isinstance(node, LOOPS))


def _is_read_later(name: str, node: ast.AST, parents: dict[ast.AST, ast.AST]) -> bool:
    """Whether the name is read before it is set again, on a loop's next step or after the node."""
    while node in parents and not isinstance(node, SCOPES):
        if isinstance(node, LOOPS) and _is_first_read(name, _repeated(node)):
            return True
        for _, siblings in ast.iter_fields(parents[node]):
            if isinstance(siblings, list) and node in siblings:
                is_read = _is_first_read(name, siblings[siblings.index(node) + 1 :])
                if is_read is not None:
                    return is_read
        node = parents[node]
    return False


def _repeated(node: ast.For | ast.While | ast.With) -> list[ast.AST]:
    """A block's body, after the part of its header that runs on each step."""
    if isinstance(node, ast.With):
        return [*node.body]
    return [node.target if isinstance(node, ast.For) else node.test, *node.body]


def _is_first_read(name: str, nodes: Iterable[ast.AST]) -> bool | None:
    """Whether the name's first use is a read, if it has one. To set `a` is to set `a.b` too."""
    for used, is_read in _uses(nodes):
        if used == name or (not is_read and name.startswith((f"{used}.", f"{used}["))):
            return is_read
    return None


def _uses(nodes: Iterable[ast.AST]) -> Iterator[tuple[str, bool]]:
    """Each use of a variable, attribute or item, in the order they run, and if it is a read."""
    for node in nodes:
        first = getattr(node, "value", None), getattr(node, "iter", None)
        inner = _uses(sorted(ast.iter_child_nodes(node), key=lambda child: child not in first))
        if isinstance(node, SCOPES):
            uses = list(inner)
            own = {name for name, is_read in uses if not is_read}
            yield from (use for use in uses if re.split(r"\W", use[0])[0] not in own)
            continue
        if isinstance(node, ast.AugAssign):
            yield ast.unparse(node.target), True
        yield from inner
        if isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
            yield ast.unparse(node), isinstance(node.ctx, ast.Load)
        elif isinstance(node, ast.arg):
            yield node.arg, False
