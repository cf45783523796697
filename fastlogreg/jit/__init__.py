"""Everything low-level: how kernels are compiled and cached, and how they use vector lanes."""

from fastlogreg.jit.compiling import helper, kernel
from fastlogreg.jit.lanes import Lanes, Value
from fastlogreg.jit.tracing import (
    Memory,
    Total,
    array_at,
    lowest_bit,
    steps,
    traced,
    traced_kernel,
    when,
)

__all__ = [
    "Lanes",
    "Memory",
    "Total",
    "Value",
    "array_at",
    "helper",
    "kernel",
    "lowest_bit",
    "steps",
    "traced",
    "traced_kernel",
    "when",
]
