"""Functions that kernels call with arrays and numbers, and that work in vector lanes.

A `traced` function runs once, while its caller compiles. It sees numbers as `Lanes` and arrays as
`Memory`, so its own `if` and `for` cost nothing at run time; `for_range` and `if_` stay.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature, templates
from numba.extending import lower_builtin
from numba.np.numpy_support import as_dtype
from numpy.typing import DTypeLike

from fastlogreg.jit.blocks import check_block
from fastlogreg.jit.kernels import Function, kernel
from fastlogreg.jit.lanes import Lanes, Value
from fastlogreg.jit.memory import Memory


def traced(returns: DTypeLike | None = None) -> Callable[[Function], Function]:
    """Let kernels call a function written in lanes. It returns a number of a dtype, or nothing."""
    result_type = types.none if returns is None else from_dtype(np.dtype(returns))

    def register(function: Function) -> Function:
        class Typing(templates.AbstractTemplate):
            key = function

            def generic(
                self, arguments: Sequence[types.Type], named: Mapping[str, types.Type]
            ) -> Signature:
                if named:
                    raise TypeError(f"a kernel passes arguments to {function.__name__} by position")
                return result_type(*map(types.unliteral, arguments))

        def generate(
            context: BaseContext,
            builder: ir.IRBuilder,
            signature: Signature,
            values: Sequence[ir.Value],
        ) -> ir.Value:
            result = function(*_wrap_all(context, builder, signature.args, values))
            return context.get_dummy_value() if returns is None else result.cast(returns).scalar()

        templates.infer_global(function, types.Function(Typing))
        lower_builtin(function, types.VarArg(types.Any))(generate)
        return function

    return register


def traced_kernel(
    returns: DTypeLike | None = None, variant: str = ""
) -> Callable[[Function], Function]:
    """Let Python call a function written in lanes. See `kernel` for `variant`."""

    def wrap(function: Function) -> Function:
        body = traced(returns)(function)

        def call(*arguments: object) -> object:
            return body(*arguments)

        call.__name__, call.__module__ = function.__name__, function.__module__
        return kernel(call, variant)

    return wrap


def _wrap_all(
    context: BaseContext,
    builder: ir.IRBuilder,
    kinds: Sequence[types.Type],
    values: Sequence[ir.Value],
) -> Iterator[Lanes | Memory | tuple | None]:
    for kind, value in zip(kinds, values, strict=True):
        if isinstance(kind, types.Array):
            yield Memory(context, builder, kind, value)
        elif isinstance(kind, types.BaseNamedTuple):
            fields = cgutils.unpack_tuple(builder, value)
            yield kind.instance_class(*_wrap_all(context, builder, kind, fields))
        else:
            yield None if kind == types.none else Lanes(builder, value, as_dtype(kind))


def for_range(start: Value, stop: Value, step: int = 1, unrolls: bool = True) -> Iterator[Lanes]:
    """`range` at run time. Only `Var` and `Memory` carry values from one step to the next.

    A loop of one or two steps is quicker without `unrolls`, which lets LLVM prepare for many.
    """
    check_block()
    if not step > 0:
        raise ValueError(f"for_range only counts up, not by {step}")
    stop = stop.cast(np.int64)
    bounds = (stop.align(bound)[1].cast(np.int64).scalar() for bound in (start, stop, step))
    with cgutils.for_range_slice(stop.builder, *bounds) as (index, _):
        yield stop.like(index)
        last_block = stop.builder.block
    if not unrolls:
        module = stop.builder.module
        hint = module.add_metadata(["llvm.loop.unroll.disable"])
        loop = module.add_metadata([hint, f"loop {len(module.metadata)}"])
        loop.operands = loop, hint  # LLVM knows a loop's node by its reference to itself
        last_block.terminator.set_metadata("llvm.loop", loop)


@contextlib.contextmanager
def if_(condition: Value) -> Iterator[None]:
    """`if` at run time, as a `with` block. Only `Var` and `Memory` carry values out of it."""
    check_block()
    with condition.builder.if_then(condition.astype(bool).scalar()):
        yield


class Var:
    """A variable of a kernel that keeps its value across `for_range` and `if_`, such as a sum."""

    def __init__(self, start: Value) -> None:
        self.start = start
        self.cell = cgutils.alloca_once_value(start.builder, start.value)

    def add(self, lanes: Value) -> None:
        """Add to the value."""
        self.set(self.get() + lanes)

    def set(self, lanes: Value) -> None:
        """Replace the value. It keeps its first dtype, as an array would."""
        self.start.builder.store(lanes.cast(self.start.dtype).value, self.cell)

    def get(self) -> Lanes:
        """The value at this point of the kernel."""
        return self.start.like(self.start.builder.load(self.cell))


@traced(np.int64)
def lowest_bit(mask: Lanes) -> Lanes:
    """The place of the lowest set bit, for plain kernels."""
    return mask.trailing_zeros()
