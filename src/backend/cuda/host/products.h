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

  /// For an op whose result usually goes straight into a product. `launch(output)` records its kernels.
  template <class Launch>
  void produce(Tensor y, const Launch& launch) {
    latest_ = {};
    const bool is_usable = is_bfloat16_ && y.columns % kAlignment == 0;
    const Memory rounded = is_usable ? gpu_.working(sizeof(Bfloat16) * y.rows * y.columns) : nullptr;
    launch(Output{y, items_at<Bfloat16>(rounded)});
    latest_ = {y, rounded, gpu_.queue.recorded()};
  }

  /// In values. cuBLASLt's fast kernels need both sides of a weight to be multiples of it.
  static constexpr int kAlignment = 8;

 private:
  /// A result's copy in bfloat16, which is good until the next command.
  struct Rounded {
    Tensor of;
    Memory memory;
    std::uint64_t recorded = 0;
  };

  [[nodiscard]] bool keeps_bfloat16(PackOptions options) const;
  Memory operand_from(Tensor x, Operand like);
  void multiply(Operand weight, const Memory& x, Tensor sums, bool adds);

  Gpu& gpu_;
  bool is_bfloat16_;
  Owned<cublasLtHandle_t, cublasLtDestroy> library_;
  std::map<std::tuple<bool, int, int, int>, cublasLtMatmulAlgo_t> algorithms_;
  Rounded latest_;
};

}  // namespace simak::cuda
