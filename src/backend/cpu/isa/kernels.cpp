// Built once for each instruction set (cmake/kernels.cmake), as the table SIMAK_KERNELS.

#include "backend/cpu/kernels.h"

#include "backend/cpu/isa/attention.h"
#include "backend/cpu/isa/linear.h"
#include "backend/cpu/isa/plain_weights.h"
#include "backend/cpu/isa/quantized_weights.h"
#include "backend/cpu/isa/rows.h"
#ifdef SIMAK_TILE_INSTRUCTIONS
#include "backend/cpu/isa/amx.h"
#endif

namespace simak::cpu {
namespace {

#ifdef SIMAK_TILE_INSTRUCTIONS
using Half = Bfloat16;
using ByteTiles = MatrixByteTiles;
#else
using Half = Fixed16;
using ByteTiles = VectorByteTiles;
#endif

template <class Weights>
constexpr WeightFormat kWeights{
    .panel_columns = Weights::kPanel,
    .task_rows = Weights::kTaskRows,
    .bytes = Weights::bytes,
    .set_inputs = Weights::set_inputs,
    .pack_column = Weights::pack_column,
    .unpack_column = Weights::unpack_column,
    .encoded_bytes = LinearKernels<Weights>::encoded_bytes,
    .encode_row = LinearKernels<Weights>::encode_row,
    .linear = LinearKernels<Weights>::linear,
    .exercise = Weights::exercise,
};

template <class Format>
constexpr KvFormat kKv{
    .head_page_bytes = KvPage<Format>::bytes,
    .store_kv = KvPage<Format>::store_kv,
    .copy_kv = KvPage<Format>::copy_kv,
    .attention_scratch = FlashAttention<Format>::scratch_bytes,
    .partial_floats = FlashAttention<Format>::partial_floats,
    .attend = FlashAttention<Format>::attend,
    .merge_partials = FlashAttention<Format>::merge_partials,
    .write_weights = FlashAttention<Format>::write_weights,
};

}  // namespace

// A constant, so that none of this file runs before the processor has been checked.
extern constexpr Kernels SIMAK_KERNELS{
    .isa = SIMAK_ISA_NAME,
    .layout = HWY_STR(SIMAK_KERNELS),
    .f32 = kWeights<PlainWeights<Float32>>,
    .half = kWeights<PlainWeights<Half>>,
    .fine = kWeights<PlainWeights<Fixed16>>,
    .int8 = kWeights<QuantizedWeights<8, ByteTiles>>,
    .int6 = kWeights<QuantizedWeights<6, ByteTiles>>,
    .int5 = kWeights<QuantizedWeights<5, ByteTiles>>,
    .int4 = kWeights<QuantizedWeights<4, ByteTiles>>,
    .kv_f32 = kKv<Float32>,
    .kv_half = kKv<Half>,
    .kv_int8 = kKv<Fixed8>,
    .norm = RowKernels::norm,
    .rotate = RowKernels::rotate,
    .rnn_cell = RowKernels::rnn_cell,
    .maximum = RowKernels::maximum,
    .sum_exp = RowKernels::sum_exp,
    .subtract = RowKernels::subtract,
    .find_above = RowKernels::find_above,
    .read_through = RowKernels::read_through,
};

}  // namespace simak::cpu
