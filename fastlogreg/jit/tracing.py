"""Functions that kernels call with arrays and numbers, and that work in vector lanes.

A `traced` function runs once, while its caller compiles. It sees numbers as `Lanes` and arrays as
`Memory`, so its own `if` and `for` cost nothing at run time; `for_range` and `if_` stay.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils, config
from numba.core.typing import templates
from numba.extending import intrinsic, lower_builtin
from numba.np.numpy_support import as_dtype

from fastlogreg.jit.compiling import kernel
from fastlogreg.jit.lanes import INDEX, Lanes, Value, call_llvm, element_type, mangled


def traced(returns: Any = None) -> Callable[[Callable[..., Any]], Any]:
    """Let kernels call a function written in lanes. It returns a number of a dtype, or nothing."""
    result_type = types.none if returns is None else from_dtype(np.dtype(returns))

    def register(function: Callable[..., Any]) -> Any:
        class Typing(templates.AbstractTemplate):
            key = function

            def generic(self, arguments: Any, named: Any) -> Any:
                return result_type(*map(types.unliteral, arguments))

        def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
            result = function(*_wrap_all(context, builder, signature.args, values))
            return context.get_dummy_value() if returns is None else result.astype(returns).scalar()

        templates.infer_global(function, types.Function(Typing))
        lower_builtin(function, types.VarArg(types.Any))(generate)
        return function

    return register


def traced_kernel(returns: Any = None, variant: str = "") -> Callable[[Callable[..., Any]], Any]:
    """Let Python call a function written in lanes. See `kernel` for `variant`."""

    def wrap(function: Callable[..., Any]) -> Any:
        body = traced(returns)(function)

        def call(*arguments: Any) -> Any:
            return body(*arguments)

        call.__name__, call.__module__ = function.__name__, function.__module__
        return kernel(call, variant)

    return wrap


def _wrap_all(context: Any, builder: ir.IRBuilder, kinds: Any, values: Any) -> Iterator[Any]:
    for kind, value in zip(kinds, values, strict=True):
        if isinstance(kind, types.Array):
            yield Memory(context, builder, kind, value)
        elif isinstance(kind, types.BaseNamedTuple):
            fields = cgutils.unpack_tuple(builder, value)
            yield kind.instance_class(*_wrap_all(context, builder, kind, fields))
        else:
            yield None if kind == types.none else Lanes(builder, value, as_dtype(kind))


def for_range(start: Value, stop: Value, step: int = 1) -> Iterator[Lanes]:
    """`range` at run time. Only `Var` and `Memory` carry values from one step to the next."""
    stop, start = stop.astype(np.int64).align(start)
    bounds = start.scalar(), stop.scalar(), ir.IntType(64)(step)
    with cgutils.for_range_slice(stop.builder, *bounds) as (index, _):
        yield stop.like(index)


def if_(condition: Value) -> AbstractContextManager[Any]:
    """`if` at run time."""
    return condition.builder.if_then(condition.scalar())


class Var:
    """A variable that outlives `for_range`; most often a sum."""

    def __init__(self, start: Value) -> None:
        self.start = start
        self.cell = cgutils.alloca_once_value(start.builder, start.value)

    def add(self, lanes: Value) -> None:
        self.set(self.get() + lanes)

    def set(self, lanes: Value) -> None:
        self.start.builder.store(lanes.value, self.cell)

    def get(self) -> Lanes:
        return self.start.like(self.start.builder.load(self.cell))


class Memory:
    """A C-contiguous array, addressed as if flat. It obeys NUMBA_BOUNDSCHECK."""

    def __init__(self, context: Any, builder: ir.IRBuilder, kind: Any, value: ir.Value) -> None:
        if kind.layout != "C":
            raise TypeError(f"lanes need C-contiguous arrays, not {kind}")
        array = context.make_array(kind)(context, builder, value)
        self.context, self.builder, self.data = context, builder, array.data
        self.dtype = as_dtype(kind.dtype)
        self.size = Lanes(builder, array.nitems, np.int64)
        sizes = cgutils.unpack_tuple(builder, array.shape)
        self.shape = [Lanes(builder, size, np.int64) for size in sizes]

    def elsewhere(self, address: Lanes, size: Lanes, dtype: type) -> "Memory":
        """Memory known only by its address, which the kernel's caller keeps alive."""
        other = copy.copy(self)
        other.dtype = np.dtype(dtype)
        other.size = size
        other.shape = [size]
        other.data = self.builder.inttoptr(address.scalar(), element_type(other.dtype).as_pointer())
        return other

    def view(self, dtype: type) -> "Memory":
        address = self.size.like(self.builder.ptrtoint(self.data, ir.IntType(64)))
        return self.elsewhere(
            address, self.size * (self.dtype.itemsize // np.dtype(dtype).itemsize), dtype
        )

    def __getitem__(self, at: Value) -> Value:
        return self.load(at, 1)

    def load(self, at: Value, width: int) -> Lanes:
        pointer = self._pointer(at, width, width)
        return self.size.like(self.builder.load(pointer, align=self.dtype.itemsize), self.dtype)

    def load_some(self, at: Value, width: int, count: Value, fill: Value = 0) -> Lanes:
        """Load up to `count` elements; the other lanes hold `fill` and touch no memory."""
        zeros = self.zeros(width)
        pointer = self._pointer(at, width, np.minimum(count, width))
        name = f"llvm.masked.load.{mangled(zeros.value.type)}.p0"
        arguments = pointer, INDEX(1), self.first(count, width).value, zeros.align(fill)[1].value
        return zeros.like(call_llvm(self.builder, name, zeros.value.type, *arguments))

    def store(self, at: Value, lanes: Value) -> None:
        pointer = self._pointer(at, len(lanes), len(lanes))
        self.builder.store(lanes.astype(self.dtype).value, pointer, align=self.dtype.itemsize)

    def store_some(self, at: Value, lanes: Value, count: Value) -> None:
        """Store up to `count` lanes; the others touch no memory."""
        width, values = len(lanes), lanes.astype(self.dtype).value
        pointer = self._pointer(at, width, np.minimum(count, width))
        name = f"llvm.masked.store.{mangled(values.type)}.p0"
        mask = self.first(count, width).value
        call_llvm(self.builder, name, ir.VoidType(), values, pointer, INDEX(1), mask)

    def gather(self, places: Sequence[Value], width: int = 1) -> Value:
        """`width` elements from each place. Plain loads beat the gather instructions."""
        return np.concatenate([self._whole(self.load(at, width)) for at in places]).view(self.dtype)

    def scatter(self, places: Sequence[Value], lanes: Value) -> None:
        """Store to each place in turn, last first."""
        width = len(lanes) // len(places)
        whole = width * self.dtype.itemsize == 8 and lanes.dtype == self.dtype
        for index, at in reversed(list(enumerate(places))):
            if whole:
                self.store(at, lanes.view(np.float64)[[index]].view(self.dtype))
            else:
                self.store(at, lanes[index * width : (index + 1) * width])

    def prefetch(self, at: Value) -> None:
        """Start to fetch an element that will soon be used. Any position is safe."""
        pointer = self.builder.gep(self.data, [self.size.align(at)[1].scalar()])
        pointer = self.builder.bitcast(pointer, cgutils.voidptr_t)
        read = INDEX(0)
        keep = INDEX(3)
        data = INDEX(1)
        call_llvm(self.builder, "llvm.prefetch.p0", ir.VoidType(), pointer, read, keep, data)

    def zeros(self, width: int) -> Lanes:
        return self.size.like(ir.VectorType(element_type(self.dtype), width)(None), self.dtype)

    @staticmethod
    def first(count: Lanes, width: int) -> Lanes:
        """The mask of the first `count` lanes."""
        count = count.astype(np.int32)
        return count.constant(range(width)) < count

    @staticmethod
    def _whole(lanes: Lanes) -> Lanes:
        # Eight bytes move as one element, or LLVM would move them piece by piece.
        return lanes.view(np.float64) if len(lanes) * lanes.dtype.itemsize == 8 else lanes

    def _pointer(self, at: Value, width: int, count: Value) -> ir.Value:
        at = self.size.align(at)[1]
        if config.BOUNDSCHECK:
            count = at.align(count)[1]
            outside = (count > 0) & ((at < 0) | (at + count > self.size))
            with cgutils.if_unlikely(self.builder, outside.scalar()):
                self.context.call_conv.return_user_exc(self.builder, IndexError, ("out of bounds",))
        vector = ir.VectorType(element_type(self.dtype), width)
        return self.builder.bitcast(self.builder.gep(self.data, [at.scalar()]), vector.as_pointer())


@intrinsic
def array_at(typing_context: Any, address: Any, size: Any, like: Any) -> Any:
    """`Memory.elsewhere` for plain kernels: `size` elements of the type of `like`."""
    kind = types.Array(like, 1, "C", readonly=True)

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        from numba.np.arrayobj import populate_array  # 10 ms that only compiling needs

        array = context.make_array(kind)(context, builder)
        step = context.get_constant(types.intp, like.bitwidth // 8)
        data = builder.inttoptr(values[0], array.data.type)
        return populate_array(array, data, [values[1]], [step], step, None)._getvalue()

    return kind(types.int64, types.int64, like), generate


@traced(np.int64)
def lowest_bit(mask: Lanes) -> Lanes:
    return mask.trailing_zeros()
