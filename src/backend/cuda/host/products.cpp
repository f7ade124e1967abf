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

/// sums [rows, outputs] = x weight^T. cuBLASLt counts by columns, so to it this is weight^T times x.
struct Description {
  Description(Operand weight, int outputs, int rows) {
    const cudaDataType type = weight.is_bfloat16 ? CUDA_R_16BF : CUDA_R_32F;
    cublasLtMatmulDesc_t created = nullptr;
    check(cublasLtMatmulDescCreate(&created, CUBLAS_COMPUTE_32F, CUDA_R_32F), "describe a product");
    product.reset(created);
    const std::int32_t transposed = CUBLAS_OP_T;
    check(cublasLtMatmulDescSetAttribute(created, CUBLASLT_MATMUL_DESC_TRANSA, &transposed, sizeof(transposed)),
          "describe a product");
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
  Tensor sums;
  float kept;  // Of what the sums held.

  void run(cudaStream_t stream) const {
    const Description d(weight, sums.columns, sums.rows);
    const float one = 1;
    check(cublasLtMatmul(library, d.product.get(), &one, weight.data, d.a.get(), x, d.b.get(), &kept, sums.data,
                         d.sums.get(), sums.data, d.sums.get(), &algorithm, nullptr, 0, stream),
          "multiply");
  }
};

bool is_same(Tensor a, Tensor b) {
  return a.data == b.data && a.rows == b.rows && a.columns == b.columns && a.stride == b.stride;
}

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
  return packed;
}

void Products::embed(const PackedWeight& table, Ints ids, float scale, Tensor residual, Tensor y) {
  gpu_.queue.launch(kernels().embed, grid_for(y.rows, y.columns),
                    {static_cast<const DenseWeight&>(table).values, gpu_.queue.stage(ids), scale, residual, y});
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

// A row must have the same bits in any batch. Hopper's kernels for bfloat16 all add in one order, so there the
// algorithm may suit the number of rows. Elsewhere they do not, and one algorithm serves every number.
void Products::multiply(Operand weight, const Memory& x, Tensor sums, bool adds) {
  const bool is_free = weight.is_bfloat16 && gpu_.properties.major == 9;
  const int rows = is_free ? static_cast<int>(std::bit_ceil<unsigned>(std::max(sums.rows, kAlignment))) : kUsualRows;
  const std::tuple key(weight.is_bfloat16, weight.width, sums.columns, rows);
  if (!algorithms_.contains(key)) algorithms_[key] = choose_algorithm(library_.get(), {weight, sums.columns, rows});
  gpu_.queue.record(Multiplication{library_.get(), algorithms_[key], weight, x.get(), sums, adds ? 1.0F : 0.0F});
}

void Products::linear(Tensor x, const PackedWeight& weight, const Epilogue& epilogue, Tensor y) {
  if (x.rows == 0) return;
  const auto& packed = static_cast<const DenseWeight&>(weight);
  const Memory operand = operand_from(x, packed.values);

  const bool is_plain = !packed.gated && !epilogue.bias && epilogue.act == Act::none && epilogue.scale == 1 &&
                        (!epilogue.residual || is_same(epilogue.residual, y));
  const bool is_dense = y.columns == packed.rows && y.stride == y.columns;
  if (is_plain && is_dense && reinterpret_cast<std::uintptr_t>(y.data) % 256 == 0) {
    return multiply(packed.values, operand, y, static_cast<bool>(epilogue.residual));
  }

  const Memory memory = gpu_.working(sizeof(float) * x.rows * packed.rows);
  const Tensor sums{items_at<float>(memory), x.rows, packed.rows, packed.rows};
  multiply(packed.values, operand, sums, false);
  const auto finish = [&](Output out) {
    gpu_.queue.launch(kernels().finish, grid_for(y.rows, y.columns), {sums, epilogue, packed.gated, out});
  };
  if (epilogue.act == Act::none || epilogue.act == Act::softcap) return finish({y});
  produce(y, finish);
}

}  // namespace simak::cuda
