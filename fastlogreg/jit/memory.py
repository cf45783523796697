"""Arrays as traced functions see them: loads and stores of lanes."""

import copy
from collections.abc import Callable, Sequence

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic
from numba.np.numpy_support import as_dtype

from fastlogreg.jit.lanes import INDEX, Lanes, Value, call_llvm, element_type, mangled


class Memory:
    """A C-contiguous array, addressed as if flat. It obeys NUMBA_BOUNDSCHECK.

    As in NumPy, a store wraps integers that are too large for the array.
    """

    __iter__ = None  # or Python would index it for ever

    def __init__(
        self, context: BaseContext, builder: ir.IRBuilder, kind: types.Array, value: ir.Value
    ) -> None:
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

    def on_stack(self, size: int) -> "Memory":
        """Room for so many elements of this dtype, not yet set, that no other thread shares."""
        room = cgutils.alloca_once(self.builder, ir.ArrayType(element_type(self.dtype), size))
        room.align = 64
        address = self.size.like(self.builder.ptrtoint(room, ir.IntType(64)))
        return self.elsewhere(address, self.size.constant([size]), self.dtype.type)

    def after(self, at: Lanes) -> "Memory":
        """The elements from `at` on, as a flat array. It saves an addition in each later use."""
        other = copy.copy(self)
        other.data = self.builder.gep(self.data, [self._index(at).scalar()])
        other.size = self.size - at
        other.shape = [other.size]
        return other

    def view(self, dtype: type) -> "Memory":
        """The same bytes as a flat array of another dtype."""
        address = self.size.like(self.builder.ptrtoint(self.data, ir.IntType(64)))
        size = self.size * self.dtype.itemsize >> np.dtype(dtype).itemsize.bit_length() - 1
        return self.elsewhere(address, size, dtype)

    def __getitem__(self, at: Value) -> Value:
        return self.load(at, 1)

    def load(self, at: Value, width: int) -> Lanes:
        """The `width` elements from `at`."""
        pointer = self._pointer(at, width, width)
        return self.size.like(self.builder.load(pointer, align=self.dtype.itemsize), self.dtype)

    def load_some(self, at: Value, width: int, count: Value, fill: Value = 0) -> Lanes:
        """Load up to `count` elements; the other lanes hold `fill` and touch no memory."""
        zeros = self.zeros(width)
        pointer = self._pointer(at, width, np.minimum(count, width))
        name = f"llvm.masked.load.{mangled(zeros.value.type)}.p0"
        others = zeros.align(fill)[1].cast(self.dtype)
        arguments = pointer, INDEX(1), self.first(count, width).value, others.value
        return zeros.like(call_llvm(self.builder, name, zeros.value.type, *arguments))

    def store(self, at: Value, lanes: Value) -> None:
        """Write the lanes from `at` on."""
        pointer = self._pointer(at, len(lanes), len(lanes))
        self.builder.store(lanes.cast(self.dtype).value, pointer, align=self.dtype.itemsize)

    def store_some(self, at: Value, lanes: Value, count: Value) -> None:
        """Store up to `count` lanes; the others touch no memory."""
        width, values = len(lanes), lanes.cast(self.dtype).value
        pointer = self._pointer(at, width, np.minimum(count, width))
        name = f"llvm.masked.store.{mangled(values.type)}.p0"
        mask = self.first(count, width).value
        call_llvm(self.builder, name, ir.VoidType(), values, pointer, INDEX(1), mask)

    def gather(self, places: Sequence[Value], width: int = 1) -> Value:
        """`width` elements from each place. Plain loads beat the gather instructions."""
        return np.concatenate([self._whole(self.load(at, width)) for at in places]).view(self.dtype)

    def scatter(self, places: Sequence[Value], lanes: Value) -> None:
        """Store to each place in turn, last first."""
        width, spare = divmod(len(lanes), len(places))
        if spare:
            raise ValueError(f"{len(lanes)} lanes do not divide among {len(places)} places")
        whole = width * self.dtype.itemsize == 8 and lanes.dtype == self.dtype
        for index, at in reversed(list(enumerate(places))):
            if whole:
                self.store(at, lanes.view(np.float64)[[index]].view(self.dtype))
            else:
                self.store(at, lanes[index * width : (index + 1) * width])

    def prefetch(self, at: Value) -> None:
        """Start to fetch an element that will soon be used. Any position is safe."""
        pointer = self.builder.gep(self.data, [self._index(at).scalar()])
        pointer = self.builder.bitcast(pointer, cgutils.voidptr_t)
        read, keep, data = INDEX(0), INDEX(3), INDEX(1)
        call_llvm(self.builder, "llvm.prefetch.p0", ir.VoidType(), pointer, read, keep, data)

    def atomic_load(self, at: Value) -> Lanes:
        """An element that other threads change, with all that they wrote before they did."""
        value = self.builder.load_atomic(self._element(at), "acquire", self.dtype.itemsize)
        return self.size.like(value, self.dtype)

    def atomic(self, operation: str, at: Value, operand: Value) -> Lanes:
        """Change an integer that other threads share, by "add" or "max". Returns its old value."""
        value = self.zeros(1).align(operand)[1].cast(self.dtype).scalar()
        old = self.builder.atomic_rmw(operation, self._element(at), value, "acq_rel")
        return self.size.like(old, self.dtype)

    def zeros(self, width: int) -> Lanes:
        """Lanes of zero in this array's dtype."""
        return self.size.like(ir.VectorType(element_type(self.dtype), width)(None), self.dtype)

    @staticmethod
    def first(count: Lanes, width: int) -> Lanes:
        """The mask of the first `count` lanes. The count must fit in 32 bits."""
        count = count.cast(np.int32)
        return count.constant(range(width)) < count

    @staticmethod
    def _whole(lanes: Lanes) -> Lanes:
        # Eight bytes move as one element, or LLVM would move them piece by piece.
        return lanes.view(np.float64) if len(lanes) * lanes.dtype.itemsize == 8 else lanes

    def _index(self, at: Value) -> Lanes:
        if not isinstance(at, Lanes) and at < 0:
            raise IndexError("memory is not indexed from its end")
        return self.size.align(at)[1].cast(np.int64)

    def _element(self, at: Value) -> ir.Value:
        return self.builder.bitcast(self._pointer(at, 1, 1), element_type(self.dtype).as_pointer())

    def _pointer(self, at: Value, width: int, count: Value) -> ir.Value:
        if self.dtype.kind == "b":  # a mask's lanes are bits, and an array's booleans are bytes
            raise TypeError("view an array of booleans as uint8")
        at = self._index(at)
        if config.BOUNDSCHECK:
            count = at.align(count)[1]
            outside = (count > 0) & ((at < 0) | (at + count > self.size))
            with cgutils.if_unlikely(self.builder, outside.scalar()):
                self.context.call_conv.return_user_exc(self.builder, IndexError, ("out of bounds",))
        vector = ir.VectorType(element_type(self.dtype), width)
        return self.builder.bitcast(self.builder.gep(self.data, [at.scalar()]), vector.as_pointer())


@intrinsic
def array_at(
    typing_context: object, address: types.Type, size: types.Type, like: types.Number
) -> tuple[Signature, Callable[..., ir.Value]]:
    """`Memory.elsewhere` for plain kernels: `size` elements of the type of `like`."""
    kind = types.Array(like, 1, "C", readonly=True)

    def generate(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        values: Sequence[ir.Value],
    ) -> ir.Value:
        from numba.np.arrayobj import populate_array  # 10 ms that only compiling needs

        array = context.make_array(kind)(context, builder)
        step = context.get_constant(types.intp, like.bitwidth // 8)
        data = builder.inttoptr(values[0], array.data.type)
        return populate_array(array, data, [values[1]], [step], step, None)._getvalue()

    return kind(types.int64, types.int64, like), generate
