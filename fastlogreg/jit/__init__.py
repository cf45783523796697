"""Everything low-level: how kernels are compiled and cached, and how they use vector lanes."""

from fastlogreg.jit.compiling import helper, kernel
from fastlogreg.jit.lanes import Lanes, Value
from fastlogreg.jit.tracing import Memory, Total, steps, traced, when

__all__ = ["Lanes", "Memory", "Total", "Value", "helper", "kernel", "steps", "traced", "when"]
