"""Sixteen numbers as one value in a kernel, for the loops that Numba does not vectorise itself.

Such a value stays in registers. It adds to and subtracts from its like, and multiplies by a number.
Lanes of integers add, shift (with zeros coming in), and have `&`.
LLVM fits it to whatever vector instructions the processor has, and keeps sums in their order.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from herit.data.arrays import Matrix
from herit.kernels import kernel

LANES = 16
AVX_512 = not config.CPU_NAME and binding.get_host_cpu_features().get("avx512f")
# The bytes of running sums that a loop can keep in registers beside its inputs. With more, it is
# three times slower. No answer depends on this, and Numba's cache is per processor too.
BYTES_OF_SUMS = 512 if AVX_512 else 256


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"lanes({dtype})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        vector = ir.VectorType(manager.lookup(kind.dtype).get_value_type(), LANES)
        super().__init__(manager, kind, vector)


@intrinsic
def load(_typing: Any, array: Any, _start: Any) -> Any:
    """The values of a contiguous array from the flat index `start`. Bounds are not checked."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments), align=1)

    return (_Lanes(array.dtype)(array, types.intp), generate) if array.layout == "C" else None


@intrinsic
def zeros(_typing: Any, array: Any) -> Any:
    """0 in each lane, in the precision of an array."""

    def generate(context: Any, _builder: Any, signature: Any, _arguments: Any) -> Any:
        return context.get_constant_null(signature.return_type)

    return _Lanes(array.dtype)(array), generate


@intrinsic
def store(_typing: Any, array: Any, _start: Any, _values: Any) -> Any:
    """The inverse of `load`."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, array, *arguments[:2]), align=1)

    signature = types.void(array, types.intp, _Lanes(array.dtype))
    return (signature, generate) if array.layout == "C" else None


@intrinsic
def total(_typing: Any, values: Any) -> Any:
    """The sum of the lanes, which are integers."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return _call(builder, "vector.reduce.add", arguments[0].type.element, arguments[0])

    return values.dtype(values), generate


@intrinsic
def pair_products(_typing: Any, left: Any, _right: Any) -> Any:
    """In each int32 lane, the dot product of the two int16 that it holds (`pmaddwd` on x86)."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        narrow, wide = (ir.VectorType(ir.IntType(bits), 2 * LANES) for bits in (16, 32))
        both = builder.mul(*(builder.sext(builder.bitcast(own, narrow), wide) for own in arguments))
        halves = (arguments[0].type(list(range(first, 2 * LANES, 2))) for first in (0, 1))
        return builder.add(*(builder.shuffle_vector(both, both, half) for half in halves))

    return left(left, left), generate


@intrinsic
def _transpose_square(_typing: Any, source: Any, _row: Any, target: Any, _column: Any) -> Any:
    """`LANES` rows become columns. Each place is a flat index and the step to the next row."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        def addresses(kind: Any, array: Any, place: Any) -> list[Any]:
            start, step = cgutils.unpack_tuple(builder, place)
            starts = (builder.add(start, builder.mul(step, step.type(k))) for k in range(LANES))
            return [_address(context, builder, kind, array, own) for own in starts]

        rows = [builder.load(at, align=4) for at in addresses(source, *arguments[:2])]
        half, mask = LANES // 2, ir.VectorType(ir.IntType(32), LANES)
        zips = [mask([top + k // 2 + k % 2 * LANES for k in range(LANES)]) for top in (0, half)]
        for _ in range(half.bit_length()):  # four perfect shuffles
            pairs = zip(rows[:half], rows[half:], strict=True)
            rows = [builder.shuffle_vector(*pair, order) for pair in pairs for order in zips]
        for row, at in zip(rows, addresses(target, *arguments[2:]), strict=True):
            builder.store(row, at, align=4)

    place = types.UniTuple(types.intp, 2)
    suits = source.layout == target.layout == "C" and source.dtype == target.dtype
    return (types.void(source, place, target, place), generate) if suits else None


@kernel
def transpose(source: Matrix, target: Matrix) -> None:
    """Write `source.T` in the top left corner of `target`. Both are contiguous."""
    (height, width), step = source.shape, target.shape[1]
    tall, wide = height // LANES * LANES, width // LANES * LANES
    for k in range(0, wide, LANES):
        for i in range(0, tall, LANES):
            _transpose_square(source, (i * width + k, width), target, (k * step + i, step))
    for i in range(height):
        for k in range(wide if i < tall else 0, width):
            target[k, i] = source[i, k]


@kernel
def aligned(spare: Matrix) -> Matrix:
    """A flat array without its first few values, so that it starts on a cache line."""
    return spare[-int(spare.ctypes.data // spare.itemsize) % LANES :]


@kernel
def zero_rows(rows: int, like: Matrix) -> Matrix:
    """Rows of `LANES` zeros in the precision of an array, each at the start of a cache line."""
    return aligned(np.zeros((rows + 1) * LANES, like.dtype))[: rows * LANES].reshape(rows, LANES)


def _address(context: Any, builder: Any, kind: Any, array: Any, start: Any) -> Any:
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [start])
    return builder.bitcast(first, context.get_value_type(_Lanes(kind.dtype)).as_pointer())


def _call(builder: Any, name: str, result: Any, integers: Any) -> Any:
    name, kind = (
        f"llvm.{name}.v{LANES}{integers.type.element}",
        ir.FunctionType(result, [integers.type]),
    )
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [integers])


def _define(instruction: str, *operators: Any) -> None:
    """Make the operators work lane by lane. A number on the right stands for all lanes."""
    numbers = types.Float if instruction.startswith("f") else types.Integer
    flags = ["contract", "nsz"] if numbers is types.Float else []

    @intrinsic
    def apply(_typing: Any, left: Any, right: Any) -> Any:
        def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            own, other = arguments
            if right != left:
                first = builder.insert_element(own.type(None), other, ir.IntType(32)(0))
                mask = ir.VectorType(ir.IntType(32), LANES)(None)
                other = builder.shuffle_vector(first, first, mask)
            return getattr(builder, instruction)(own, other, flags=flags)

        return left(left, left if right == left else left.dtype), generate

    def implementation(left: Any, right: Any) -> Any:
        suits = isinstance(left, _Lanes) and isinstance(left.dtype, numbers)
        return (lambda left, right: apply(left, right)) if suits else None

    for each in operators:
        overload(each, strict=False)(implementation)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul)
_define("add", operator.add, operator.iadd)
_define("and_", operator.and_)
_define("shl", operator.lshift)
_define("lshr", operator.rshift)
