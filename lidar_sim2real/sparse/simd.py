"""Explicit vectors for Numba kernels. LLVM lowers them to AVX-512, AVX2 or NEON.

Arrays are contiguous and indexed flat. bfloat16, which NumPy lacks, travels as int16; two of them packed into one
int32 word are what the processor's bfloat16 dot product multiplies.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import models, overload, register_model

# Callers don't pass the typing context that each definition takes first.
intrinsic: Callable[[Callable], Callable[..., Any]] = numba.extending.intrinsic

_FEATURES = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
CPU_FEATURES = (binding.get_host_cpu_features().flatten() if _FEATURES is None else _FEATURES).split(",")
HAS_BFLOAT16 = "+avx512bf16" in CPU_FEATURES
# A tile of TILE_ROWS × two vectors of sums has to fit in the registers.
LANES = 16 if "+avx512f" in CPU_FEATURES else 8
TILE_ROWS = 8 if LANES == 16 else 6
# The numbers of vectors of sums that `add_lines` can hold. Fewer than four leave the multipliers waiting.
PANEL_VECTORS = (12, 8, 6, 4, 1)

_FLOATS, _WORDS, _HALVES = (ir.VectorType(lane, LANES) for lane in (ir.FloatType(), ir.IntType(32), ir.IntType(16)))


def supports(tensor: torch.Tensor) -> bool:
    return tensor.is_cpu and (tensor.dtype == torch.float32 or (tensor.dtype == torch.bfloat16 and HAS_BFLOAT16))


def as_array(tensor: torch.Tensor) -> np.ndarray:
    tensor = tensor.detach()
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


class _Vector(types.Type):
    """LANES float32 values."""


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, _FLOATS)


_VECTOR = _Vector("lidar_sim2real.Vector")


class _Emitter:
    """Writes the instructions that the intrinsics share."""

    def __init__(self, context: Any, builder: ir.IRBuilder) -> None:
        self.context = context
        self.builder = builder

    def argument(self, kind: types.Type, value: ir.Value) -> ir.Value:
        """An array as the pointer to its data, and any integer as an index."""
        if isinstance(kind, types.Array):
            return self.context.make_array(kind)(self.context, self.builder, value).data
        return self.context.cast(self.builder, value, kind, types.intp) if isinstance(kind, types.Integer) else value

    def unpack(self, kinds: types.Tuple, value: ir.Value) -> list[ir.Value]:
        return list(map(self.argument, kinds.types, cgutils.unpack_tuple(self.builder, value)))

    def at(self, pointer: ir.Value, *offsets: ir.Value | int) -> ir.Value:
        for offset in offsets:
            pointer = self.builder.gep(pointer, [cgutils.intp_t(offset) if isinstance(offset, int) else offset])
        return pointer

    def read(self, pointer: ir.Value, kind: ir.Type) -> ir.Value:
        return self.builder.load(self.builder.bitcast(pointer, kind.as_pointer()), align=2)

    def write(self, pointer: ir.Value, value: ir.Value) -> None:
        self.builder.store(value, self.builder.bitcast(pointer, value.type.as_pointer()), align=2)

    def splat(self, scalar: ir.Value) -> ir.Value:
        empty = ir.VectorType(scalar.type, LANES)(ir.Undefined)
        first = self.builder.insert_element(empty, scalar, cgutils.int32_t(0))
        return self.builder.shuffle_vector(first, empty, _WORDS(None))

    def widen(self, pointer: ir.Value) -> ir.Value:
        return self.builder.zext(self.read(pointer, _HALVES), _WORDS)

    def call(self, name: str, result: ir.Type, *values: ir.Value) -> ir.Value:
        signature = ir.FunctionType(result, [value.type for value in values])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, signature, name), values)

    def multiply_add(self, total: ir.Value, left: ir.Value, right: ir.Value) -> ir.Value:
        if left.type == _FLOATS:
            return self.call(f"llvm.fmuladd.v{LANES}f32", _FLOATS, left, right, total)
        # LLVM upgrades this signature, with pairs as words, to its bfloat16 one, which llvmlite can't spell.
        return self.call("llvm.x86.avx512bf16.dpbf16ps.512", _FLOATS, total, left, right)


def _typed(result: types.Type, kinds: tuple[types.Type, ...], emit: Callable[..., Any]) -> tuple[Any, Callable]:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: list[ir.Value]) -> ir.Value:
        code = _Emitter(context, builder)
        return emit(code, *map(code.argument, signature.args, values))

    return result(*kinds), generate


def _words(value: int) -> ir.Constant:
    return _WORDS([value] * LANES)


@intrinsic
def zeros(_: Any) -> Any:
    return _typed(_VECTOR, (), lambda code: _FLOATS(None))


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    def emit(code: _Emitter, data: ir.Value, index: ir.Value) -> ir.Value:
        if array.dtype != types.int16:
            return code.read(code.at(data, index), _FLOATS)
        return code.builder.bitcast(code.builder.shl(code.widen(code.at(data, index)), _words(16)), _FLOATS)

    return _typed(_VECTOR, (array, offset), emit)


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit(code: _Emitter, data: ir.Value, index: ir.Value, value: ir.Value) -> None:
        if array.dtype == types.int16:
            value = code.call("llvm.x86.avx512bf16.cvtneps2bf16.512", _HALVES, value)
        code.write(code.at(data, index), value)

    return _typed(types.none, (array, offset, vector), emit)


@intrinsic
def where_positive(_: Any, condition: Any, vector: Any) -> Any:
    """`vector`, zeroed where `condition <= 0`. A NaN gets through, as in torch's ReLU."""

    def emit(code: _Emitter, test: ir.Value, value: ir.Value) -> ir.Value:
        return code.builder.select(code.builder.fcmp_ordered("<=", test, _FLOATS(None)), _FLOATS(None), value)

    return _typed(_VECTOR, (condition, vector), emit)


@intrinsic
def nonzero_bits(_: Any, array: Any, offset: Any) -> Any:
    """A bit for each float32 of the vector at `offset`, set unless it is zero."""

    def emit(code: _Emitter, data: ir.Value, index: ir.Value) -> ir.Value:
        lanes = code.builder.fcmp_unordered("!=", code.read(code.at(data, index), _FLOATS), _FLOATS(None))
        return code.builder.zext(code.builder.bitcast(lanes, ir.IntType(LANES)), cgutils.intp_t)

    return _typed(types.intp, (array, offset), emit)


@intrinsic
def add_lines(_: Any, vectors: Any, sums: Any, bits: Any, factors: Any, lines: Any) -> Any:
    """`sums[c] += factors[b] * lines[b, c]` for each set bit b, in registers, over one of `PANEL_VECTORS` vectors.

    sums and factors are (array, start), and lines is (array, start, step of b).
    """

    def emit_loop(code: _Emitter, count: int, out: ir.Value, word: ir.Value, scalars: ir.Value, *matrix: Any) -> None:
        build = code.builder
        first_line, step = matrix
        places = [code.at(out, vector * LANES) for vector in range(count)]
        totals = [cgutils.alloca_once_value(build, code.read(place, _FLOATS)) for place in places]
        remaining = cgutils.alloca_once_value(build, word)
        test, body, end = (build.append_basic_block() for _ in range(3))
        build.branch(test)
        build.position_at_end(test)
        left = build.load(remaining)
        build.cbranch(cgutils.is_true(build, left), body, end)
        build.position_at_end(body)
        bit = build.cttz(left, cgutils.true_bit)
        build.store(build.and_(left, build.sub(left, left.type(1))), remaining)
        factor = code.splat(build.load(code.at(scalars, bit)))
        line = code.at(first_line, build.mul(bit, step))
        for vector, total in enumerate(totals):
            values = code.read(code.at(line, vector * LANES), _FLOATS)
            build.store(code.multiply_add(build.load(total), factor, values), total)
        build.branch(test)
        build.position_at_end(end)
        for place, total in zip(places, totals, strict=True):
            code.write(place, build.load(total))

    def emit(code: _Emitter, count: ir.Value, *values: ir.Value) -> None:
        out = code.at(*code.unpack(sums, values[0]))
        scalars = code.at(*code.unpack(factors, values[2]))
        *start, step = code.unpack(lines, values[3])
        for option in PANEL_VECTORS:
            with code.builder.if_then(code.builder.icmp_signed("==", count, count.type(option))):
                emit_loop(code, option, out, values[1], scalars, code.at(*start), step)

    return _typed(types.none, (vectors, sums, bits, factors, lines), emit)


@intrinsic
def interleave(_: Any, words: Any, offset: Any, halves: Any, low: Any, high: Any) -> Any:
    """Pair the bfloat16 vectors at `low` and `high`, lane by lane."""

    def emit(code: _Emitter, target: ir.Value, index: ir.Value, data: ir.Value, *sources: ir.Value) -> None:
        first, second = (code.widen(code.at(data, source)) for source in sources)
        code.write(code.at(target, index), code.builder.or_(first, code.builder.shl(second, _words(16))))

    return _typed(types.none, (words, offset, halves, low, high), emit)


def _define_operator(symbol: Callable, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        return _typed(_VECTOR, (left, right), lambda code, a, b: getattr(code.builder, instruction)(a, b))

    @overload(symbol)
    def _(left, right):  # type: ignore[no-untyped-def]  # Numba wants the two signatures identical
        return (lambda left, right: apply(left, right)) if left == right == _VECTOR else None


for _symbol, _instruction in ((operator.add, "fadd"), (operator.sub, "fsub"), (operator.mul, "fmul")):
    _define_operator(_symbol, _instruction)


def _define_tile(vectors: int) -> Any:
    @intrinsic
    def tile(_: Any, sums: Any, left: Any, right: Any, rows: Any, depth: Any) -> Any:
        """`sums[r, c] += left[r, d] * right[d, c]` for TILE_ROWS rows, in registers. Arguments are tuples:

        sums (array, start), left (array, step of d), right (array, start, step of d), and
        rows (each row's offset in sums, its offset in left, the first row to take).
        """

        def emit(code: _Emitter, *values: ir.Value) -> None:
            build = code.builder
            out, column = code.unpack(sums, values[0])
            a, a_step = code.unpack(left, values[1])
            b, b_start, b_step = code.unpack(right, values[2])
            out_rows, a_rows, first = code.unpack(rows, values[3])
            lanes = _FLOATS if left[0].dtype == types.float32 else _WORDS
            starts = [code.at(a, build.load(code.at(a_rows, first, row))) for row in range(TILE_ROWS)]
            totals = {key: cgutils.alloca_once(build, _FLOATS) for key in np.ndindex(TILE_ROWS, vectors)}
            for total in totals.values():
                build.store(_FLOATS(None), total)
            with cgutils.for_range(build, values[-1]) as loop:
                line = code.at(b, b_start, build.mul(loop.index, b_step))
                factors = [code.read(code.at(line, vector * LANES), lanes) for vector in range(vectors)]
                for row, start in enumerate(starts):
                    scalar = code.splat(build.load(code.at(start, build.mul(loop.index, a_step))))
                    for vector, factor in enumerate(factors):
                        total = totals[row, vector]
                        build.store(code.multiply_add(build.load(total), scalar, factor), total)
            for (row, vector), total in totals.items():
                target = code.at(out, column, build.load(code.at(out_rows, first, row)), vector * LANES)
                code.write(target, build.fadd(code.read(target, _FLOATS), build.load(total)))

        return _typed(types.none, (sums, left, right, rows, depth), emit)

    return tile


narrow_tile = _define_tile(1)
wide_tile = _define_tile(2)
