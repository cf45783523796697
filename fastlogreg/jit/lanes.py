"""Vector values for kernels, spelled as NumPy.

Arithmetic on `Lanes` computes nothing: it emits portable LLVM vector instructions into the kernel
being compiled. A formula written with operators and NumPy's functions therefore runs unchanged on
arrays and inside a kernel, and rounds alike on every processor. What lanes cannot do is an error
at compile time. They differ from arrays on purpose in these ways, each of which saves instructions:

- Two floats, or two integers of one size, take the dtype of the side with more lanes, or the left.
- `np.maximum` and `np.minimum` pass on a NaN only from their first argument.
- `np.bitwise_count` counts a negative number's own bits, and keeps its dtype.
- A shift by the dtype's size or more, and `astype` of a float out of range, give any value at all.
"""

import functools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numpy.typing import DTypeLike

Value = Any  # `Lanes` in a kernel; an array or a number outside
Untyped: Any = object  # NumPy takes lanes wherever it takes arrays, which its stubs cannot say
Operator = Callable[["Lanes", Value], "Lanes"]
INDEX = ir.IntType(32)
RANKS = {"b": 0, "u": 1, "i": 1, "f": 2}  # of dtypes' kinds; a cast to a lower one loses part


def element_type(dtype: np.dtype) -> ir.Type:
    """The LLVM type of one lane."""
    if dtype.kind in "biu":
        return ir.IntType(1 if dtype.kind == "b" else 8 * dtype.itemsize)
    if dtype not in (np.float32, np.float64):
        raise TypeError(f"lanes cannot hold {dtype}")
    return ir.FloatType() if dtype.itemsize == 4 else ir.DoubleType()


def _arithmetic(symbol: str, swap: bool = False, **instructions: str) -> Operator:
    """An operator, from its instruction for each kind of dtype that has one."""

    def method(self: "Lanes", other: Value) -> "Lanes":
        left, right = self.align(other)[:: -1 if swap else 1]
        name = next((name for kinds, name in instructions.items() if left.dtype.kind in kinds), "")
        if not name:
            raise TypeError(f"lanes of {left.dtype} have no `{symbol}`; use astype")
        is_fixed_shift = symbol in ("<<", ">>") and not (swap or isinstance(other, Lanes))
        if is_fixed_shift and not 0 <= other < 8 * left.dtype.itemsize:
            raise ValueError(f"lanes of {left.dtype} cannot be shifted by {other}")
        return left.like(getattr(self.builder, name)(left.value, right.value))

    return method


def _comparison(symbol: str) -> Operator:
    def method(self: "Lanes", other: Value) -> "Lanes":
        left, right = self.align(other)
        floats = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
        name = {"f": floats, "i": "icmp_signed"}.get(left.dtype.kind, "icmp_unsigned")
        return left.like(getattr(self.builder, name)(symbol, left.value, right.value), bool)

    return method


class Lanes(Untyped):
    """A short vector of numbers in a kernel that is being compiled. One lane is a scalar."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value, dtype: DTypeLike) -> None:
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
        places = range(len(self))
        order = places[picks] if isinstance(picks, slice) else [places[pick] for pick in picks]
        return self._shuffle(self, order)

    __add__ = __radd__ = _arithmetic("+", f="fadd", iu="add")
    __mul__ = __rmul__ = _arithmetic("*", f="fmul", iub="mul")
    __sub__ = _arithmetic("-", f="fsub", iu="sub")
    __rsub__ = _arithmetic("-", swap=True, f="fsub", iu="sub")
    __truediv__ = _arithmetic("/", f="fdiv")
    __rtruediv__ = _arithmetic("/", swap=True, f="fdiv")
    __and__ = __rand__ = _arithmetic("&", iub="and_")
    __or__ = __ror__ = _arithmetic("|", iub="or_")
    __xor__ = __rxor__ = _arithmetic("^", iub="xor")
    __lshift__ = _arithmetic("<<", iu="shl")
    __rlshift__ = _arithmetic("<<", swap=True, iu="shl")
    __rshift__ = _arithmetic(">>", i="ashr", u="lshr")
    __rrshift__ = _arithmetic(">>", swap=True, i="ashr", u="lshr")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    __eq__, __ne__ = map(_comparison, ("==", "!="))

    def __neg__(self) -> Value:
        if self.dtype.kind == "f":
            return self.like(self.builder.fneg(self.value))
        return self.constant([0]) - self

    def __invert__(self) -> "Lanes":
        return self.like(self.builder.not_(self.of_kind("iub", "~").value))

    def __abs__(self) -> Value:
        if self.dtype.kind == "f":
            return self.call("fabs")
        return self.call("abs", cgutils.false_bit) if self.dtype.kind == "i" else self

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Value, **keywords: object
    ) -> Value:
        if ufunc not in UFUNCS or method != "__call__" or keywords:
            asked = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
            raise TypeError(f"lanes have no np.{asked}" + "".join(f" with {k}=" for k in keywords))
        return UFUNCS[ufunc](*(_align(*inputs) if len(inputs) == 2 else inputs))

    def __array_function__(
        self, function: Callable, _: object, inputs: Sequence[Value], keywords: Mapping[str, object]
    ) -> "Lanes":
        if function is np.concatenate and len(inputs) == 1 and not keywords:
            return _concatenate(inputs[0])
        if function is np.where and len(inputs) == 3:
            return _where(*inputs)
        return NotImplemented

    def like(self, value: ir.Value, dtype: DTypeLike | None = None) -> "Lanes":
        """Wrap an LLVM value of the same kernel, and by default of the same dtype."""
        return Lanes(self.builder, value, self.dtype if dtype is None else dtype)

    def of_kind(self, kinds: str, operation: str) -> "Lanes":
        """These lanes, if their dtype is of a kind that the operation takes."""
        if self.dtype.kind not in kinds:
            raise TypeError(f"lanes of {self.dtype} have no `{operation}`; use astype")
        return self

    def constant(self, numbers: Sequence[float], dtype: DTypeLike | None = None) -> "Lanes":
        """Lanes that hold these numbers, by default in the same dtype."""
        dtype = self.dtype if dtype is None else np.dtype(dtype)
        kind, convert = element_type(dtype), float if dtype.kind == "f" else int
        for number in numbers if dtype.kind != "f" else ():
            if dtype.type(int(number)) != number:  # NumPy itself refuses what is out of range
                raise TypeError(f"lanes of {dtype} cannot hold {number}")
        values = [kind(convert(number)) for number in numbers]
        return self.like(ir.VectorType(kind, len(values))(values), dtype)

    def align(self, other: Value) -> tuple["Lanes", "Lanes"]:
        """Both sides of an operation in one dtype, the one with fewer lanes tiled to match."""
        if not isinstance(other, Lanes):
            dtype = np.result_type(other)
            is_higher = RANKS[dtype.kind] > RANKS[self.dtype.kind]
            other = self.constant([other] * len(self), dtype if is_higher else self.dtype)
        if len(other) > len(self):
            return other.align(self)[::-1]
        dtype = self._common_dtype(other)
        return self.astype(dtype), other.astype(dtype).tile(len(self))

    def tile(self, width: int) -> "Lanes":
        """All the lanes again and again, to fill `width`."""
        if width % len(self):
            raise ValueError(f"{len(self)} lanes cannot be tiled to {width}")
        return self if width == len(self) else self[(i % len(self) for i in range(width))]

    def repeat(self, times: int) -> "Lanes":
        """Each lane so many times in a row."""
        return self if times == 1 else self[(i // times for i in range(len(self) * times))]

    def astype(self, dtype: DTypeLike) -> Value:
        """Convert each lane, as NumPy does."""
        old, new = self.dtype, np.dtype(dtype)
        if old == new:
            return self
        if new.kind == "b":
            return self != 0
        target = ir.VectorType(element_type(new), len(self))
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
        return self.like(getattr(self.builder, name)(self.value, target), new)

    def cast(self, dtype: DTypeLike) -> "Lanes":
        """`astype` where none was written, as in a store. It drops no fraction."""
        if RANKS[self.dtype.kind] > RANKS[np.dtype(dtype).kind]:
            raise TypeError(f"lanes of {self.dtype} would be cut to {np.dtype(dtype)}; use astype")
        return self.astype(dtype)

    def view(self, dtype: DTypeLike) -> "Lanes":
        """The same bytes as lanes of another dtype."""
        new = np.dtype(dtype)
        target = ir.VectorType(element_type(new), len(self) * self.dtype.itemsize // new.itemsize)
        return self.like(self.builder.bitcast(self.value, target), new)

    def fold(self, width: int = 1) -> "Lanes":
        """Add the halves together, in a fixed order, until `width` lanes are left."""
        if len(self) == width:
            return self
        half, odd = divmod(len(self), 2)
        if odd:
            raise ValueError(f"halving these lanes never leaves {width}")
        return (self[:half] + self[half:]).fold(width)

    def bits(self) -> "Lanes":
        """A mask as one uint64, with the first lane in the lowest bit."""
        packed = self.builder.bitcast(self.of_kind("b", "bits").value, ir.IntType(len(self)))
        return self.like(self.builder.zext(packed, ir.IntType(64)), np.uint64)

    def trailing_zeros(self) -> "Lanes":
        """The place of each lane's lowest set bit; for zero, the number of its bits."""
        return self.of_kind("iu", "trailing_zeros").call("cttz", cgutils.false_bit)

    def scalar(self) -> ir.Value:
        """The LLVM value of the only lane."""
        if len(self) != 1:
            raise ValueError(f"one lane is needed here, not {len(self)}")
        return self.builder.extract_element(self.value, INDEX(0))

    def call(self, intrinsic: str, *extra: ir.Value) -> "Lanes":
        """Apply an LLVM intrinsic whose result has the type of its first argument."""
        name = f"llvm.{intrinsic}.{mangled(self.value.type)}"
        return self.like(call_llvm(self.builder, name, self.value.type, self.value, *extra))

    def _common_dtype(self, shorter: "Lanes") -> np.dtype:
        own, other = self.dtype, shorter.dtype
        if RANKS[own.kind] != RANKS[other.kind]:
            return max(own, other, key=lambda dtype: RANKS[dtype.kind])
        if own.kind == "f" or own.itemsize >= other.itemsize:
            return own
        if len(self) > len(shorter):  # to enlarge the vector instead would be slow, and silently so
            raise TypeError(f"{other} would be cut to the {own} of more lanes; use astype")
        return other

    def _shuffle(self, other: "Lanes", picks: Iterable[int]) -> "Lanes":
        order = [INDEX(pick) for pick in picks]
        mask = ir.VectorType(INDEX, len(order))(order)
        return self.like(self.builder.shuffle_vector(self.value, other.value, mask))


def _align(left: Value, right: Value) -> tuple[Lanes, Lanes]:
    return left.align(right) if isinstance(left, Lanes) else right.align(left)[::-1]


def _where(mask: Lanes, yes: Value, no: Value) -> Lanes:
    if not isinstance(yes, Lanes) and not isinstance(no, Lanes):
        yes = mask.constant([yes], np.result_type(yes, no))
    yes, no = _align(yes, no)
    width = max(len(mask), len(yes))
    return yes.like(
        mask.builder.select(*(x.tile(width).value for x in (mask.astype(bool), yes, no)))
    )


def _concatenate(parts: Sequence[Lanes]) -> Lanes:
    """Join a power of two of equally wide parts."""
    if len(parts) == 1:
        return parts[0]
    left = _concatenate(parts[: len(parts) // 2])
    right = _concatenate(parts[len(parts) // 2 :])
    if left.value.type != right.value.type:
        raise TypeError("lanes are joined in twos, fours and so on, of one width and dtype")
    return left._shuffle(right, range(2 * len(left)))


def _intrinsic(kinds: str, name: str, lanes: Lanes) -> Lanes:
    return lanes.of_kind(kinds, name).call(name)


# Those of operators are what NumPy calls for `np.float32(2) * lanes`. `elementary` adds two more.
UFUNCS: dict[np.ufunc, Callable[..., Value]] = {
    np.maximum: lambda left, right: _where(left < right, right, left),
    np.minimum: lambda left, right: _where(left > right, right, left),
    np.bitwise_count: functools.partial(_intrinsic, "iu", "ctpop"),
    **{
        ufunc: functools.partial(_intrinsic, "f", ufunc.__name__)
        for ufunc in (np.sqrt, np.floor, np.ceil, np.trunc, np.rint)
    },
    np.absolute: abs,
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
}


def mangled(vector: ir.VectorType) -> str:
    """A vector type as the names of LLVM's intrinsics spell it."""
    return f"v{vector.count}{vector.element.intrinsic_name}"


def call_llvm(builder: ir.IRBuilder, name: str, returns: ir.Type, *arguments: ir.Value) -> ir.Value:
    """Emit a call of an LLVM intrinsic, declaring it if need be."""
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)
