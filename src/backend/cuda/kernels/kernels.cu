// The one file that nvcc compiles. The tests also compile it as C++, over their model of a GPU.

#include "backend/cuda/kernels/flash_attention.h"
#include "backend/cuda/kernels/hopper_attention.h"
#include "backend/cuda/kernels/plain_attention.h"
#include "backend/cuda/kernels/products.h"
#include "backend/cuda/kernels/rows.h"
#include "backend/cuda/kernels/select.h"

namespace simak::cuda {

const Kernels& kernels() {
  static const Kernels kTable{
      .copy = {entry_of<copy_kernel>()},
      .convert = {entry_of<convert_kernel>()},
      .embed = {entry_of<embed_kernel>()},
      .norm = {entry_of<norm_kernel>(), kReductionBytes},
      .finish = {entry_of<finish_kernel>()},
      .few_rows = {entry_of<few_rows_kernel>(), FewRows::kStages * FewRows::kPitch},
      .pool = {entry_of<pool_kernel>()},
      .rnn_cell = {entry_of<rnn_cell_kernel>()},
      .prepare_qkv = {entry_of<prepare_qkv_kernel>()},
      .flash = {flash_attention<64, 1>(), flash_attention<64, 2>(), flash_attention<128, 1>(),
                flash_attention<128, 2>(), flash_attention<256, 1>()},
      .hopper = {hopper_attention<64>(), hopper_attention<128>()},
      .plain = {{entry_of<plain_attention_kernel>(), kThreads * sizeof(float)}, kPlainValues, kWarps},
      .merge = {entry_of<merge_kernel>()},
      .weights = {entry_of<attention_weights_kernel>(), kReductionBytes},
      .select = {entry_of<select_kernel>(), kReductionBytes},
  };
  return kTable;
}

}  // namespace simak::cuda
