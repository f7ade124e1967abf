// Built once for each instruction set (cmake/kernels.cmake), as the table SIMAK_KERNELS.

#include "backend/cpu/kernels.h"

#include "backend/cpu/isa/attention.h"
#include "backend/cpu/isa/linear.h"
#include "backend/cpu/isa/rows.h"
#ifdef SIMAK_TILE_INSTRUCTIONS
#include "backend/cpu/isa/amx.h"
#endif

namespace simak::cpu {
namespace {

#ifdef SIMAK_TILE_INSTRUCTIONS
using Half = Bfloat16;
#else
using Half = Fixed16;
#endif

template <class Format>
constexpr FormatKernels kFormat{
    .panel_columns = Format::kPanel,
    .task_rows = Format::kTaskRows,
    .weight_bytes = PackedPanels<Format>::bytes,
    .pack_column = PackedPanels<Format>::pack_column,
    .unpack_column = PackedPanels<Format>::unpack_column,
    .encoded_bytes = LinearKernels<Format>::encoded_bytes,
    .encode_rows = LinearKernels<Format>::encode_rows,
    .linear = LinearKernels<Format>::linear,
    .exercise = LinearKernels<Format>::exercise,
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
    .f32 = kFormat<Float32>,
    .half = kFormat<Half>,
    .fine = kFormat<Fixed16>,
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
