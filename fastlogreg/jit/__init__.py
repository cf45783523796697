"""Everything low-level: how kernels are compiled and cached, and how they use vector lanes."""

from fastlogreg.jit.compiling import helper, kernel
from fastlogreg.jit.lanes import Lanes, Value
from fastlogreg.jit.tracing import (
    Memory,
    Var,
    array_at,
    for_range,
    if_,
    lowest_bit,
    traced,
    traced_kernel,
)

__all__ = [
    "Lanes",
    "Memory",
    "Value",
    "Var",
    "array_at",
    "for_range",
    "helper",
    "if_",
    "kernel",
    "lowest_bit",
    "traced",
    "traced_kernel",
]
