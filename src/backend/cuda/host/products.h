#pragma once

#include <cublasLt.h>

#include <map>
#include <tuple>

#include "backend/cuda/host/gpu.h"
#include "base/matrix_source.h"
#include "base/thread_pool.h"

namespace simak::cuda {

/// Weights, and the ops that read them.
class Products {
 public:
  Products(Gpu& gpu, bool is_bfloat16);

  [[nodiscard]] PackedWeight packed_shape(int rows, int columns, PackOptions options) const;
  std::shared_ptr<const PackedWeight> pack(const MatrixSource& matrix, PackOptions options, ThreadPool& readers);
  void embed(const PackedWeight& table, Ints ids, float scale, Tensor residual, Tensor y);
  void linear(Tensor x, const PackedWeight& weight, const Epilogue& epilogue, Tensor y);
  /// Only if it `can_join` them. What lies between the two is written in bfloat16 alone.
  void feed_forward(Tensor x, const LinearStep& up, const LinearStep& down, Tensor y);
  [[nodiscard]] static bool can_join(const PackedWeight& down);

  /// For an op whose result usually goes straight into a product. `launch(output)` records its kernels.
  template <class Launch>
  void produce(Tensor y, const Launch& launch) {
    latest_ = {};
    const bool is_usable = is_bfloat16_ && y.columns % kAlignment == 0;
    const Memory rounded = is_usable ? gpu_.working(sizeof(Bfloat16) * y.rows * y.columns) : nullptr;
    launch(Output{y, items_at<Bfloat16>(rounded)});
    latest_ = {y, rounded, gpu_.queue.recorded()};
  }

  /// In values, of both sides of a weight: one step of the tensor cores, so that all kernels take the same steps.
  static constexpr int kAlignment = 16;

 private:
  /// A result's copy in bfloat16, which is good until the next command.
  struct Rounded {
    Tensor of;
    Memory memory;
    std::uint64_t recorded = 0;
  };

  [[nodiscard]] bool keeps_bfloat16(PackOptions options) const;
  [[nodiscard]] bool may_choose_kernel(Operand weight) const;
  Memory operand_from(Tensor x, Operand like);
  void multiply(const void* x, const PackedWeight& weight, const Epilogue& epilogue, Output out);
  void ask_library(Operand weight, const void* x, Tensor sums, const Epilogue& added);

  Gpu& gpu_;
  bool is_bfloat16_;
  Owned<cublasLtHandle_t, cublasLtDestroy> library_;
  std::map<std::tuple<bool, bool, int, int, int>, cublasLtMatmulAlgo_t> algorithms_;
  Rounded latest_;
};

}  // namespace simak::cuda
