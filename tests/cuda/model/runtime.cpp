// The calls of CUDA's runtime and of cuBLASLt that the backend makes, defined against the toolkit's own headers. Work
// runs as late as it may, and at any other time the host cannot touch the device's memory. One thread at a time may
// call.

#include <cublasLt.h>
#include <cuda_runtime_api.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>
#include <map>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "cuda/model/model.h"

using simak::cuda::model::Entry;
using simak::cuda::model::is_on_device;
using simak::cuda::model::machine;
using simak::cuda::model::require;

namespace {

using Work = std::vector<std::function<void()>>;

constexpr std::size_t kAddresses = std::size_t{1} << 34;
constexpr std::size_t kMargin = 256;

auto* const kMemory =
    static_cast<char*>(mmap(nullptr, kAddresses, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
std::size_t extent = 0;
std::size_t in_use = 0;
std::map<const char*, std::size_t> allocations;
bool is_capturing = false;

void on_device(const std::function<void()>& work) {
  require(!is_capturing, "nothing allocates, frees or waits during a capture");
  mprotect(kMemory, kAddresses, PROT_READ | PROT_WRITE);
  work();
  mprotect(kMemory, kAddresses, PROT_NONE);
}

struct Layout {
  cudaDataType type;
  std::size_t rows, columns, leading;

  [[nodiscard]] std::size_t value_bytes() const { return type == CUDA_R_16BF ? 2 : 4; }
  [[nodiscard]] bool fits(const void* matrix) const {
    return reinterpret_cast<std::uintptr_t>(matrix) % 256 == 0 && leading >= rows &&
           leading * value_bytes() % 16 == 0 && is_on_device(matrix, value_bytes() * leading * columns);
  }
  [[nodiscard]] std::vector<float> read(const void* matrix) const {
    std::vector<float> values(leading * columns);
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = type == CUDA_R_16BF ? std::bit_cast<float>(static_cast<const std::uint16_t*>(matrix)[i] * 0x10000U)
                                      : static_cast<const float*>(matrix)[i];
    }
    return values;
  }
};

const Layout& layout_of(cublasLtMatrixLayout_t layout) { return *reinterpret_cast<const Layout*>(layout); }

}  // namespace

bool simak::cuda::model::is_on_device(const void* at, std::size_t bytes) {
  const auto* first = static_cast<const char*>(at);
  const auto after = allocations.upper_bound(first);
  return after != allocations.begin() && first + bytes <= std::prev(after)->first + std::prev(after)->second;
}

// NOLINTBEGIN(readability-identifier-naming): these names are NVIDIA's.
struct CUgraph_st {
  Work work;
};
struct CUgraphExec_st : CUgraph_st {};

struct CUstream_st {
  Work queued;
  Work captured;

  cudaError_t add(std::function<void()> work) {
    (is_capturing ? captured : queued).push_back(std::move(work));
    return cudaSuccess;
  }
};

cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorString(cudaError_t /*error*/) { return "an error of the model"; }

cudaError_t cudaDriverGetVersion(int* version) {
  *version = machine.driver;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = machine.devices;
  if (machine.driver / 1000 < CUDART_VERSION / 1000) return cudaErrorInsufficientDriver;
  return machine.devices > 0 ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  *properties = {.name = "a software model"};
  properties->major = machine.major;
  properties->multiProcessorCount = 2;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) { return device < machine.devices ? cudaSuccess : cudaErrorInvalidDevice; }

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *free = machine.memory - in_use;
  *total = machine.memory;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  if (bytes > machine.memory - in_use) return cudaErrorMemoryAllocation;
  if (extent == 0) madvise(kMemory, kAddresses, MADV_HUGEPAGE);  // Protecting small pages would take most of the time.
  char* first = kMemory + extent;
  extent += simak::round_up<std::size_t>(bytes + kMargin, 4096);
  require(extent <= kAddresses, "the model has addresses left");
  on_device([&] { std::memset(first, 0xFF, bytes + kMargin); });
  allocations[first] = bytes;
  in_use += bytes;
  *memory = first;
  return cudaSuccess;
}

cudaError_t cudaFree(void* memory) {
  auto* first = static_cast<char*>(memory);
  const std::size_t bytes = allocations.at(first);
  on_device([&] {
    require(std::count(first + bytes, first + bytes + kMargin, '\xFF') == kMargin, "nothing writes past an allocation");
    madvise(first, bytes, MADV_DONTNEED);
  });
  allocations.erase(first);
  in_use -= bytes;
  return cudaSuccess;
}

cudaError_t cudaMallocHost(void** memory, size_t bytes) {
  *memory = std::malloc(bytes);
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* memory) {
  std::free(memory);
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  *stream = new CUstream_st;
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  on_device([&] {
    for (const auto& work : std::exchange(stream->queued, {})) work();
  });
  return cudaSuccess;
}

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t rows,
                              cudaMemcpyKind kind, cudaStream_t stream) {
  if (width > std::min(to_pitch, from_pitch)) return cudaErrorInvalidPitchValue;
  require(is_on_device(from, from_pitch * (rows - 1) + width) == (kind != cudaMemcpyHostToDevice) &&
              is_on_device(to, to_pitch * (rows - 1) + width) == (kind != cudaMemcpyDeviceToHost),
          "a copy's ends are where its kind says");
  return stream->add([=] {
    for (size_t row = 0; row < rows; ++row) {
      std::memcpy(static_cast<char*>(to) + row * to_pitch, static_cast<const char*>(from) + row * from_pitch, width);
    }
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  return cudaMemcpy2DAsync(to, bytes, from, bytes, bytes, 1, kind, stream);
}

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value) {
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaErrorInvalidValue;
  static_cast<Entry*>(const_cast<void*>(kernel))->shared_limit = value;
  return cudaSuccess;
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* kernel, void** args) {
  const dim3 grid = config->gridDim;
  const dim3 block = config->blockDim;
  const size_t shared = config->dynamicSmemBytes;
  require(config->numAttrs == 0 || machine.major == 9, "only Hopper's kernels wait for their turn");
  if (machine.fails_launches) return cudaErrorLaunchFailure;
  const auto* entry = static_cast<const Entry*>(kernel);
  if (grid.x == 0 || grid.y == 0 || grid.y > 65535 || block.x == 0 || block.x > 1024 ||
      std::cmp_greater(shared, entry->shared_limit) || entry->args_bytes > 4096) {
    return cudaErrorInvalidConfiguration;
  }
  const auto* first = static_cast<const char*>(args[0]);
  return config->stream->add([=, copy = std::vector(first, first + entry->args_bytes)] {
    run_grid(*entry, copy.data(), static_cast<int>(grid.x), static_cast<int>(grid.y), static_cast<int>(block.x),
             shared);
  });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t /*stream*/, cudaStreamCaptureMode /*mode*/) {
  return std::exchange(is_capturing, true) ? cudaErrorIllegalState : cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = new CUgraph_st{std::exchange(stream->captured, {})};
  return std::exchange(is_capturing, false) ? cudaSuccess : cudaErrorIllegalState;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* instance, cudaGraph_t graph, unsigned long long /*flags*/) {
  *instance = new CUgraphExec_st{*graph};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) {
  ++machine.graph_launches;
  for (const auto& work : graph->work) stream->add(work);
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph) {
  delete graph;
  return cudaSuccess;
}

const char* cublasLtGetStatusString(cublasStatus_t /*status*/) { return "an error of the model"; }
cublasStatus_t cublasLtCreate(cublasLtHandle_t* /*library*/) { return CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasLtDestroy(cublasLtHandle_t /*library*/) { return CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* product, cublasComputeType_t sums, cudaDataType_t scale) {
  *product = new cublasLtMatmulDescOpaque_t{};
  return sums == CUBLAS_COMPUTE_32F && scale == CUDA_R_32F ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t product, cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t bytes) {
  constexpr std::pair<cublasLtMatmulDescAttributes_t, size_t> kKnown[] = {
      {CUBLASLT_MATMUL_DESC_TRANSA, 4}, {CUBLASLT_MATMUL_DESC_EPILOGUE, 4}, {CUBLASLT_MATMUL_DESC_BIAS_POINTER, 8}};
  const auto* known = std::ranges::find(kKnown, std::pair(attribute, bytes));
  if (known == std::end(kKnown)) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(&product->data[known - kKnown], value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t product) {
  delete product;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t leading) {
  *layout = reinterpret_cast<cublasLtMatrixLayout_t>(new Layout{type, rows, columns, static_cast<size_t>(leading)});
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  delete &layout_of(layout);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* /*preference*/) {
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t /*preference*/) {
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t /*preference*/,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* /*value*/, size_t bytes) {
  const bool is_known = attribute == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK && bytes == sizeof(std::uint32_t);
  return is_known ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t /*library*/, cublasLtMatmulDesc_t /*product*/,
                                              cublasLtMatrixLayout_t /*a*/, cublasLtMatrixLayout_t /*b*/,
                                              cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t /*d*/,
                                              cublasLtMatmulPreference_t /*preference*/, int /*wanted*/,
                                              cublasLtMatmulHeuristicResult_t results[], int* found) {
  results[0] = {};
  *found = 1;
  return CUBLAS_STATUS_SUCCESS;
}

// Only D = alpha A^T B + beta C + bias, by columns, with the alignment that the heuristic assumes by default.
cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*library*/, cublasLtMatmulDesc_t product, const void* alpha,
                              const void* A, cublasLtMatrixLayout_t Adesc, const void* B, cublasLtMatrixLayout_t Bdesc,
                              const void* beta, const void* C, cublasLtMatrixLayout_t Cdesc, void* D,
                              cublasLtMatrixLayout_t Ddesc, const cublasLtMatmulAlgo_t* /*algorithm*/,
                              void* /*workspace*/, size_t /*workspace_bytes*/, cudaStream_t stream) {
  const Layout a = layout_of(Adesc);
  const Layout b = layout_of(Bdesc);
  const Layout d = layout_of(Ddesc);
  if (product->data[0] != CUBLAS_OP_T || a.type != b.type || d.type != CUDA_R_32F || Cdesc != Ddesc ||
      a.rows != b.rows || d.rows != a.columns || d.columns != b.columns || !a.fits(A) || !b.fits(B) || !d.fits(D)) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  const auto* bias =
      product->data[1] == CUBLASLT_EPILOGUE_BIAS ? std::bit_cast<const float*>(product->data[2]) : nullptr;
  stream->add([=, scale = *static_cast<const float*>(alpha), kept = *static_cast<const float*>(beta)] {
    const std::vector<float> left = a.read(A);
    const std::vector<float> right = b.read(B);
    for (size_t j = 0; j < d.columns; ++j) {
      for (size_t i = 0; i < d.rows; ++i) {
        float sum = 0;
        for (size_t first = 0; first < a.rows; first += 16) {  // The steps of the tensor cores.
          sum += std::inner_product(&left[i * a.leading + first], &left[i * a.leading + first] + 16,
                                    &right[j * b.leading + first], 0.0F);
        }
        const size_t at = j * d.leading + i;
        static_cast<float*>(D)[at] = kept == 0 ? scale * sum : scale * sum + kept * static_cast<const float*>(C)[at];
        if (bias != nullptr) static_cast<float*>(D)[at] += bias[i];
      }
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}
// NOLINTEND(readability-identifier-naming)
