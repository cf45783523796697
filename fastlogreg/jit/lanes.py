"""Vector values for kernels, spelled as NumPy.

Arithmetic on `Lanes` computes nothing: it emits portable LLVM vector instructions into the kernel
being compiled. A formula written with operators and NumPy's functions therefore runs unchanged on
arrays and inside a kernel, and rounds alike on every processor.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

Value = Any  # `Lanes` in a kernel; an array or a number outside
Untyped: Any = object  # NumPy takes lanes wherever it takes arrays, which its stubs cannot say
INDEX = ir.IntType(32)
UFUNCS: dict[np.ufunc, Callable[..., Value]] = {}


def element_type(dtype: np.dtype) -> ir.Type:
    if dtype.kind == "f":
        return ir.FloatType() if dtype.itemsize == 4 else ir.DoubleType()
    return ir.IntType(1 if dtype.kind == "b" else 8 * dtype.itemsize)


def _arithmetic(floats: str, signed: str, unsigned: str = "", swap: bool = False) -> Callable:
    def method(self: "Lanes", other: Value) -> "Lanes":
        left, right = self.align(other)[:: -1 if swap else 1]
        name = {"f": floats, "i": signed}.get(left.dtype.kind, unsigned or signed)
        return left.like(getattr(self.builder, name)(left.value, right.value))

    return method


def _comparison(symbol: str) -> Callable:
    def method(self: "Lanes", other: Value) -> "Lanes":
        left, right = self.align(other)
        floats = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
        name = {"f": floats, "i": "icmp_signed"}.get(left.dtype.kind, "icmp_unsigned")
        return left.like(getattr(self.builder, name)(symbol, left.value, right.value), bool)

    return method


class Lanes(Untyped):
    """A short vector. The narrower side of an operation is tiled, and takes the wider's dtype."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value, dtype: Any) -> None:
        if not isinstance(value.type, ir.VectorType):
            value = builder.insert_element(ir.VectorType(value.type, 1)(None), value, INDEX(0))
        self.builder = builder
        self.value = value
        self.dtype = np.dtype(dtype)

    def __len__(self) -> int:
        return self.value.type.count

    def __bool__(self) -> bool:
        raise TypeError("lanes have no value while a kernel is being compiled; use np.where")

    def __getitem__(self, picks: slice | Iterable[int]) -> "Lanes":
        return self._shuffle(self, range(len(self))[picks] if isinstance(picks, slice) else picks)

    __add__ = __radd__ = _arithmetic("fadd", "add")
    __mul__ = __rmul__ = _arithmetic("fmul", "mul")
    __sub__ = _arithmetic("fsub", "sub")
    __rsub__ = _arithmetic("fsub", "sub", swap=True)
    __truediv__ = _arithmetic("fdiv", "")
    __rtruediv__ = _arithmetic("fdiv", "", swap=True)
    __and__ = __rand__ = _arithmetic("", "and_")
    __or__ = __ror__ = _arithmetic("", "or_")
    __xor__ = __rxor__ = _arithmetic("", "xor")
    __lshift__ = _arithmetic("", "shl")
    __rlshift__ = _arithmetic("", "shl", swap=True)
    __rshift__ = _arithmetic("", "ashr", "lshr")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    __eq__, __ne__ = map(_comparison, ("==", "!="))

    def __neg__(self) -> Value:
        return self.like(self.builder.fneg(self.value)) if self.dtype.kind == "f" else 0 - self

    def __invert__(self) -> "Lanes":
        return self.like(self.builder.not_(self.value))

    def __abs__(self) -> "Lanes":
        return self.call("fabs")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Value) -> Value:
        name = ufunc.__name__
        if name in ("maximum", "minimum"):
            # One instruction on any processor. Unlike NumPy's, it passes on only a NaN in `left`.
            left, right = (self.align(side)[1] for side in inputs)
            return np.where(left < right if name == "maximum" else left > right, right, left)
        if ufunc in UFUNCS:
            return UFUNCS[ufunc](*inputs)
        return self.call({"bitwise_count": "ctpop"}.get(name, name))

    def __array_function__(self, function: Callable, _: Any, inputs: Any, named: Any) -> "Lanes":
        if function is np.concatenate:
            return _concatenate(inputs[0])
        if function is not np.where:
            return NotImplemented
        mask, yes, no = inputs
        yes, no = yes.align(no) if isinstance(yes, Lanes) else no.align(yes)[::-1]
        width = max(len(mask), len(yes))
        return yes.like(self.builder.select(*(x.tile(width).value for x in (mask, yes, no))))

    def like(self, value: ir.Value, dtype: Any = None) -> "Lanes":
        return Lanes(self.builder, value, self.dtype if dtype is None else dtype)

    def constant(self, numbers: Sequence[Any]) -> "Lanes":
        kind = element_type(self.dtype)
        convert = float if self.dtype.kind == "f" else int
        return self.like(ir.VectorType(kind, len(numbers))([kind(convert(n)) for n in numbers]))

    def align(self, other: Value) -> tuple["Lanes", "Lanes"]:
        if not isinstance(other, Lanes):
            return self, self.constant([other] * len(self))
        if len(other) > len(self):
            return other.align(self)[::-1]
        return self, other.astype(self.dtype).tile(len(self))

    def tile(self, width: int) -> "Lanes":
        return self if width == len(self) else self[(i % len(self) for i in range(width))]

    def repeat(self, times: int) -> "Lanes":
        return self if times == 1 else self[(i // times for i in range(len(self) * times))]

    def astype(self, dtype: Any) -> Value:
        old, new = self.dtype, np.dtype(dtype)
        if old == new:
            return self
        if old.kind == "f":
            resize = "fpext" if new.itemsize > old.itemsize else "fptrunc"
            name = {"f": resize, "i": "fptosi", "u": "fptoui"}[new.kind]
        elif new.kind == "f":
            name = "sitofp" if old.kind == "i" else "uitofp"
        elif element_type(new).width == element_type(old).width:
            return self.like(self.value, new)
        elif element_type(new).width < element_type(old).width:
            name = "trunc"
        else:
            name = "sext" if old.kind == "i" else "zext"
        target = ir.VectorType(element_type(new), len(self))
        return self.like(getattr(self.builder, name)(self.value, target), new)

    def view(self, dtype: Any) -> "Lanes":
        new = np.dtype(dtype)
        target = ir.VectorType(element_type(new), len(self) * self.dtype.itemsize // new.itemsize)
        return self.like(self.builder.bitcast(self.value, target), new)

    def fold(self, width: int = 1) -> "Lanes":
        """Add the halves together, in a fixed order, until `width` lanes are left."""
        half = len(self) // 2
        return self if len(self) == width else (self[:half] + self[half:]).fold(width)

    def bits(self) -> "Lanes":
        """A mask as one uint64, with the first lane in the lowest bit."""
        packed = self.builder.bitcast(self.value, ir.IntType(len(self)))
        return self.like(self.builder.zext(packed, ir.IntType(64)), np.uint64)

    def trailing_zeros(self) -> "Lanes":
        return self.call("cttz", cgutils.false_bit)

    def scalar(self) -> ir.Value:
        return self.builder.extract_element(self.value, INDEX(0))

    def call(self, intrinsic: str, *extra: ir.Value) -> "Lanes":
        name = f"llvm.{intrinsic}.{mangled(self.value.type)}"
        return self.like(call_llvm(self.builder, name, self.value.type, self.value, *extra))

    def _shuffle(self, other: "Lanes", picks: Iterable[int]) -> "Lanes":
        order = [INDEX(pick) for pick in picks]
        mask = ir.VectorType(INDEX, len(order))(order)
        return self.like(self.builder.shuffle_vector(self.value, other.value, mask))


def _concatenate(parts: Sequence[Lanes]) -> Lanes:
    """Join a power of two of equally wide parts."""
    if len(parts) == 1:
        return parts[0]
    left = _concatenate(parts[: len(parts) // 2])
    right = _concatenate(parts[len(parts) // 2 :])
    return left._shuffle(right, range(2 * len(left)))


def mangled(vector: ir.VectorType) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def call_llvm(builder: ir.IRBuilder, name: str, returns: ir.Type, *arguments: ir.Value) -> ir.Value:
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)
