"""What the CPU kernels are built from. Importing this loads numba.

A kernel that loops over a vector is compiled for each length, which makes it about twice as fast.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from lookalike.core.arrays import Array

LANES = 16
"""float32 numbers in a cache line, and in the widest vector register."""
AHEAD = 24
"""How many values ahead a loop asks for the table rows that it will need."""


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compiles a function on its first call, and keeps the result on disk."""
    compiled: Function = numba.njit(cache=True, fastmath=True, nogil=True, error_model="numpy")(function)
    return compiled


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compiles a function into the kernels that call it. It may not allocate arrays."""
    compiled: Function = numba.njit(forceinline=True, fastmath=True, error_model="numpy", _nrt=False)(function)
    return compiled


def _address(context: Any, builder: Any, signature: Any, arguments: Any, number: int) -> Any:
    """Returns an element's address. Argument `number` is the array, and the next one is the flat position."""
    array = context.make_array(signature.args[number])(context, builder, arguments[number])
    return builder.gep(array.data, [arguments[number + 1]])


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch_line(_: Any, array: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        whole = ir.IntType(32)
        pointer = cgutils.voidptr_t
        kind = ir.FunctionType(ir.VoidType(), [pointer, whole, whole, whole])
        address = builder.bitcast(_address(context, builder, signature, arguments, 0), pointer)
        to_read_into_every_cache = [whole(0), whole(3), whole(1)]
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(prefetch, [address, *to_read_into_every_cache])

    return numba.void(array, numba.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def _add_lanes(_: Any, target: Any, to: Any, source: Any, start: Any, factor: Any, anew: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = ir.VectorType(ir.FloatType(), LANES)
        whole = ir.IntType(32)
        into, out_of = (
            builder.bitcast(_address(context, builder, signature, arguments, number), lanes.as_pointer())
            for number in (0, 2)
        )
        first = builder.insert_element(lanes(None), arguments[4], whole(0))
        factors = builder.shuffle_vector(first, lanes(None), ir.VectorType(whole, LANES)(None))
        before = builder.select(arguments[5], lanes(None), builder.load(into, align=4))
        builder.store(builder.fadd(before, builder.fmul(builder.load(out_of, align=4), factors)), into, align=4)

    return numba.void(target, numba.int64, source, numba.int64, numba.float32, numba.boolean), generate


@inlined
def at(flat: Array, position: int) -> Any:
    """Returns flat[position], without the test for a position that counts from the end."""
    return flat[numba.uint64(position)]


@inlined
def put(flat: Array, position: int, value: Any) -> None:
    """Sets flat[position] in the same way."""
    flat[numba.uint64(position)] = value


@inlined
def coming(flat: Array, position: int) -> Any:
    """Returns the value that a loop will reach `AHEAD` rounds later."""
    return at(flat, min(position + AHEAD, len(flat) - 1))


@inlined
def prefetch(flat: Array, start: int, count: int) -> None:
    """Starts loading flat[start : start + count] into the cache. Waiting for memory is most of a row's cost."""
    for position in range(start, start + count + LANES - 1, LANES):
        _prefetch_line(flat, min(position, start + count - 1))


@inlined
def add_scaled(target: Array, to: int, source: Array, start: int, count: int, factor: Any, anew: bool) -> None:
    """Adds `factor` times `count` numbers of one flat float32 array to another's or, `anew`, replaces those.

    The compiler would not use vector instructions for a loop this short.
    """
    whole = count - count % LANES
    for k in range(0, whole, LANES):
        _add_lanes(target, to + k, source, start + k, factor, anew)
    for k in range(whole, count):
        target[to + k] = factor * source[start + k] + (numba.float32(0) if anew else target[to + k])
