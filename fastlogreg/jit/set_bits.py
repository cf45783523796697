"""Writing out the places of a mask's set bits, which is how scanners list what they have found."""

import numpy as np
from llvmlite import ir

from fastlogreg.jit.lanes import Lanes, Value, call_llvm
from fastlogreg.jit.memory import Memory
from fastlogreg.jit.tracer import Var, for_range, if_

BITS = 64
GROUP = 16
COMPRESSES = "+avx512vbmi2"  # among the features that the code is compiled for


def store_set_bits(out: Memory, at: Lanes, bits: Lanes, base: Lanes, burst: int) -> None:
    """Store `base` plus the place of each set bit of a uint64, from `at` on.

    It writes whole bursts, to spare branches, so `out` needs room for 64 + `burst` from `at`. If
    no bit is set it still stores one number, which depends only on `base`.
    """
    count = np.bitwise_count(bits).astype(np.int64)
    if COMPRESSES in out.context.codegen().magic_tuple()[2]:
        places = _compressed(bits)
        out.store(at, places[:GROUP].astype(np.int32) + base.astype(np.int32))
        with if_(count > GROUP):
            out.store(at, places.astype(np.int32) + base.astype(np.int32))
        return
    out.store(at, base + bits.trailing_zeros())
    left = Var(bits & (bits - 1))
    for done in for_range(1, count, burst, unrolls=False):
        mask = left.get()
        for index in range(burst):
            out.store(at + done + index, base + mask.trailing_zeros())
            mask = mask & (mask - 1)
        left.set(mask)


def _compressed(bits: Lanes) -> Value:
    """The places of the set bits, in one AVX-512 instruction."""
    places = bits.constant(range(BITS), np.uint8)
    mask = bits.builder.bitcast(bits.scalar(), ir.VectorType(ir.IntType(1), BITS))
    name, kind = f"llvm.x86.avx512.mask.compress.v{BITS}i8", places.value.type
    return places.like(call_llvm(bits.builder, name, kind, places.value, places.value, mask))
