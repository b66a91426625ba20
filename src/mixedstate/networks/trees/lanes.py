"""Two operations on short runs of a contiguous array, as SIMD instructions. numba leaves loops this short scalar.

`lanes` is a tuple as long as a run: its length is part of its type, so code is compiled for each size. A run is given
as an array, and the flat index at which it starts.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_intrinsic: Any = intrinsic  # its annotations count the first argument, which callers do not give
_FLAGS = ("contract", "reassoc")


def _run(context: Any, builder: Any, signature: Any, values: Any, argument: int) -> tuple[Any, Any]:
    """The address of the run that starts at this argument, and its vector."""
    lanes, array = signature.args[0], signature.args[argument]
    vector = ir.VectorType(context.get_value_type(array.dtype), len(lanes))
    start = builder.gep(context.make_array(array)(context, builder, values[argument]).data, [values[argument + 1]])
    address = builder.bitcast(start, vector.as_pointer())
    return address, builder.load(address, align=1)


@_intrinsic
def dot(_: Any, lanes: Any, x: Any, x_start: Any, y: Any, y_start: Any) -> Any:
    """x . y"""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        terms = builder.fmul(*(_run(context, builder, signature, values, at)[1] for at in (1, 3)), flags=_FLAGS)
        number, name = terms.type.element, f"llvm.vector.reduce.fadd.v{len(lanes)}f{x.dtype.bitwidth}"
        total = cgutils.get_or_insert_function(builder.module, ir.FunctionType(number, [number, terms.type]), name)
        return builder.call(total, [number(-0.0), terms], fastmath=_FLAGS)

    return x.dtype(lanes, x, types.intp, y, types.intp), generate


@_intrinsic
def add_multiple(_: Any, lanes: Any, x: Any, x_start: Any, y: Any, y_start: Any, factor: Any) -> Any:
    """x += y * factor"""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        (address, old), (_, added) = (_run(context, builder, signature, values, at) for at in (1, 3))
        first = builder.insert_element(old, values[5], ir.IntType(32)(0))
        factors = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), len(lanes))(None))
        builder.store(builder.fadd(old, builder.fmul(added, factors, flags=_FLAGS), flags=_FLAGS), address, align=1)

    return types.void(lanes, x, types.intp, y, types.intp, x.dtype), generate
