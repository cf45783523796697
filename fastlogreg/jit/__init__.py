"""Everything low-level: how kernels are compiled and cached, and how they use vector lanes."""

from fastlogreg.jit.elementary import exp_nonpositive, log_1_to_2
from fastlogreg.jit.kernels import helper, kernel
from fastlogreg.jit.lanes import Lanes, Value
from fastlogreg.jit.memory import Memory, array_at
from fastlogreg.jit.set_bits import store_set_bits
from fastlogreg.jit.tracer import Var, for_range, if_, lowest_bit, traced, traced_kernel

__all__ = [
    "Lanes",
    "Memory",
    "Value",
    "Var",
    "array_at",
    "exp_nonpositive",
    "for_range",
    "helper",
    "if_",
    "kernel",
    "log_1_to_2",
    "lowest_bit",
    "store_set_bits",
    "traced",
    "traced_kernel",
]
