#include "backend/cuda/host/products.h"

#include <utility>

namespace simak::cuda {
namespace {

constexpr int kUsualRows = 64;

void check(cublasStatus_t status, std::string_view action) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  if (status == CUBLAS_STATUS_ALLOC_FAILED) cuda::check(cudaErrorMemoryAllocation, action);
  fail(ErrorCode::device_failure, "cuBLASLt failed to {}: {}", action, cublasLtGetStatusString(status));
}

std::size_t row_bytes(Operand matrix) { return matrix.width * (matrix.is_bfloat16 ? sizeof(Bfloat16) : sizeof(float)); }

/// Row after row, as a checkpoint has them, with zeros up to the alignment.
struct DenseWeight : PackedWeight {
  Memory memory;
  Operand values;
  int rows = 0;
  bool gated = false;
};

const DenseWeight& dense(const PackedWeight& weight) { return static_cast<const DenseWeight&>(weight); }

/// sums [rows, outputs] = x weight^T. cuBLASLt counts by columns, so to it this is weight^T times x.
struct Description {
  Description(Operand weight, const float* bias, int outputs, int rows) {
    const cudaDataType type = weight.is_bfloat16 ? CUDA_R_16BF : CUDA_R_32F;
    cublasLtMatmulDesc_t created = nullptr;
    check(cublasLtMatmulDescCreate(&created, CUBLAS_COMPUTE_32F, CUDA_R_32F), "describe a product");
    product.reset(created);
    const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
      check(cublasLtMatmulDescSetAttribute(created, attribute, static_cast<const void*>(&value), sizeof(value)),
            "describe a product");
    };
    set(CUBLASLT_MATMUL_DESC_TRANSA, std::int32_t{CUBLAS_OP_T});
    if (bias != nullptr) {
      set(CUBLASLT_MATMUL_DESC_EPILOGUE, std::uint32_t{CUBLASLT_EPILOGUE_BIAS});
      set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
    }
    a = layout(type, weight.width, outputs);
    b = layout(type, weight.width, rows);
    sums = layout(CUDA_R_32F, outputs, rows);
  }

  using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

  static Layout layout(cudaDataType type, int length, int count) {
    cublasLtMatrixLayout_t created = nullptr;
    check(cublasLtMatrixLayoutCreate(&created, type, length, count, length), "describe a matrix");
    return Layout(created);
  }

  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> product;
  Layout a, b, sums;
};

/// One that never divides a sum, which it would do by the number of rows.
cublasLtMatmulAlgo_t choose_algorithm(cublasLtHandle_t library, const Description& d) {
  cublasLtMatmulPreference_t preference = nullptr;
  check(cublasLtMatmulPreferenceCreate(&preference), "choose a kernel");
  const Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> owner(preference);
  const std::uint32_t schemes = CUBLASLT_REDUCTION_SCHEME_NONE;
  check(cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &schemes,
                                             sizeof(schemes)),
        "choose a kernel");
  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  check(cublasLtMatmulAlgoGetHeuristic(library, d.product.get(), d.a.get(), d.b.get(), d.sums.get(), d.sums.get(),
                                       preference, 1, &best, &found),
        "choose a kernel");
  check(found > 0 ? best.state : CUBLAS_STATUS_NOT_SUPPORTED, "choose a kernel");
  return best.algo;
}

struct Multiplication {
  cublasLtHandle_t library;
  cublasLtMatmulAlgo_t algorithm;
  Operand weight;
  const void* x;
  const float* bias;
  Tensor sums;
  float kept;  // Of what the sums held.

  void run(cudaStream_t stream) const {
    const Description d(weight, bias, sums.columns, sums.rows);
    const float one = 1;
    check(cublasLtMatmul(library, d.product.get(), &one, weight.data, d.a.get(), x, d.b.get(), &kept, sums.data,
                         d.sums.get(), sums.data, d.sums.get(), &algorithm, nullptr, 0, stream),
          "multiply");
  }
};

bool is_same(Tensor a, Tensor b) {
  return a.data == b.data && a.rows == b.rows && a.columns == b.columns && a.stride == b.stride;
}

bool suits_library(const float* values) { return reinterpret_cast<std::uintptr_t>(values) % 256 == 0; }

}  // namespace

Products::Products(Gpu& gpu, bool is_bfloat16) : gpu_(gpu), is_bfloat16_(is_bfloat16) {
  cublasLtHandle_t library = nullptr;
  check(cublasLtCreate(&library), "start");
  library_.reset(library);
}

// There is no finer format of 16 bits here, so a fine weight is float32.
bool Products::keeps_bfloat16(PackOptions options) const { return is_bfloat16_ && !options.exact && !options.fine; }

PackedWeight Products::packed_shape(int rows, int columns, PackOptions options) const {
  PackedWeight shape;
  shape.inputs = columns;
  shape.outputs = options.gated ? rows / 2 : rows;
  shape.bytes =
      row_bytes({nullptr, round_up(columns, kAlignment), keeps_bfloat16(options)}) * round_up(rows, kAlignment);
  return shape;
}

std::shared_ptr<const PackedWeight> Products::pack(const MatrixSource& matrix, PackOptions options,
                                                   ThreadPool& readers) {
  auto packed = std::make_shared<DenseWeight>();
  static_cast<PackedWeight&>(*packed) = packed_shape(matrix.rows, matrix.columns, options);
  packed->memory = gpu_.allocate(packed->bytes);
  packed->values = {packed->memory.get(), round_up(matrix.columns, kAlignment), keeps_bfloat16(options)};
  packed->rows = round_up(matrix.rows, kAlignment);
  packed->gated = options.gated;

  const std::size_t bytes = sizeof(float) * matrix.columns;
  const int most = kAlignment * std::max(static_cast<int>(Queue::kStagingBytes / bytes / kAlignment), 1);
  for (int first = 0; first < matrix.rows; first += most) {
    const int count = std::min(most, matrix.rows - first);
    const Queue::Staged room = gpu_.queue.stage(bytes * count);
    const int share = round_up(ceil_div(count, readers.size()), 32);
    readers.run(ceil_div(count, share), [&](int task, int /*thread*/) {
      const int done = task * share;
      matrix.read(first + done, std::min(share, count - done), reinterpret_cast<float*>(room.host + bytes * done));
    });
    const Tensor from{reinterpret_cast<float*>(room.device), count, matrix.columns, matrix.columns};
    Operand to = packed->values;
    to.data = packed->memory.get() + first * row_bytes(to);
    gpu_.queue.launch(kernels().convert, grid_for(round_up(count, kAlignment), to.width), {from, to});
  }
  gpu_.queue.finish();  // Kernels read weights before their turn.
  return packed;
}

void Products::embed(const PackedWeight& table, Ints ids, float scale, Tensor residual, Tensor y) {
  gpu_.queue.launch(kernels().embed, grid_for(y.rows, y.columns),
                    {dense(table).values, gpu_.queue.stage(ids), scale, residual, y});
}

Memory Products::operand_from(Tensor x, Operand like) {
  Rounded latest = std::exchange(latest_, {});
  if (like.is_bfloat16 && latest.memory && latest.recorded == gpu_.queue.recorded() && is_same(latest.of, x)) {
    return std::move(latest.memory);
  }
  Memory memory = gpu_.working(row_bytes(like) * x.rows);
  like.data = memory.get();
  gpu_.queue.launch(kernels().convert, grid_for(x.rows, like.width), {x, like});
  return memory;
}

// A row must have the same bits in any batch. Hopper's kernels for bfloat16 all add in one order, so there the kernel
// may suit the number of rows. Elsewhere they do not, and one algorithm serves every number.
bool Products::may_choose_kernel(Operand weight) const { return weight.is_bfloat16 && gpu_.is_hopper(); }

void Products::ask_library(Operand weight, const void* x, Tensor sums, const Epilogue& added) {
  const int rows = may_choose_kernel(weight)
                       ? static_cast<int>(std::bit_ceil<unsigned>(std::max(sums.rows, kAlignment)))
                       : kUsualRows;
  const float* bias = added.bias.data;
  const std::tuple key(weight.is_bfloat16, bias != nullptr, weight.width, sums.columns, rows);
  if (!algorithms_.contains(key)) {
    algorithms_[key] = choose_algorithm(library_.get(), {weight, bias, sums.columns, rows});
  }
  gpu_.queue.record(
      Multiplication{library_.get(), algorithms_[key], weight, x, bias, sums, added.residual ? 1.0F : 0.0F});
}

void Products::multiply(const void* x, const PackedWeight& weight, const Epilogue& epilogue, Output out) {
  const DenseWeight& packed = dense(weight);
  const Finish then{epilogue, packed.gated, out};
  const Tensor& y = out.y;
  if (y.rows <= kFewRows && may_choose_kernel(packed.values)) {
    return gpu_.queue.launch(kernels().few_rows.for_rows(y.rows), {packed.rows / 16, 1, kThreads + kWarp},
                             {packed.values, x, then});
  }

  const bool is_dense = out.rounded == nullptr && y.columns == packed.rows && y.stride == y.columns;
  if (then.only_adds() && (!epilogue.residual || is_same(epilogue.residual, y)) && is_dense && suits_library(y.data) &&
      suits_library(epilogue.bias.data)) {
    return ask_library(packed.values, x, y, epilogue);
  }

  const Memory memory = gpu_.working(sizeof(float) * y.rows * packed.rows);
  const Tensor sums{items_at<float>(memory), y.rows, packed.rows, packed.rows};
  ask_library(packed.values, x, sums, {});
  gpu_.queue.launch(kernels().finish, grid_for(y.rows, ceil_div(y.columns, 4)), {sums, then});
}

void Products::linear(Tensor x, const PackedWeight& weight, const Epilogue& epilogue, Tensor y) {
  if (x.rows > 0) multiply(operand_from(x, dense(weight).values).get(), weight, epilogue, {y});
}

bool Products::can_join(const PackedWeight& down) {
  return dense(down).values.is_bfloat16 && down.inputs % kAlignment == 0;
}

void Products::feed_forward(Tensor x, const LinearStep& up, const LinearStep& down, Tensor y) {
  if (x.rows == 0) return;
  const Memory operand = operand_from(x, dense(up.weight).values);
  const Memory between = gpu_.working(sizeof(Bfloat16) * x.rows * down.weight.inputs);
  multiply(operand.get(), up.weight, up.epilogue, {{nullptr, x.rows, down.weight.inputs}, items_at<Bfloat16>(between)});
  multiply(between.get(), down.weight, down.epilogue, {y});
}

}  // namespace simak::cuda
