#include "backend/cuda/host/gpu.h"

namespace simak::cuda {
namespace {

cudaDeviceProp first_device() {
  int version = 0;
  check(cudaDriverGetVersion(&version), "find its driver");
  if (version == 0) {
    fail(ErrorCode::device_failure, "--device cuda needs NVIDIA's driver, and none was found; use --device cpu");
  }
  int devices = 0;
  const cudaError_t status = cudaGetDeviceCount(&devices);
  if (status == cudaErrorInsufficientDriver) {
    fail(ErrorCode::device_failure,
         "NVIDIA's driver is for CUDA {}.{}, and this build needs one for CUDA {}; update it", version / 1000,
         version % 1000 / 10, CUDART_VERSION / 1000);
  }
  if (status == cudaErrorNoDevice) {
    fail(ErrorCode::device_failure,
         "--device cuda needs a GPU, and the driver shows none; check CUDA_VISIBLE_DEVICES, or use --device cpu");
  }
  check(status, "start");
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, 0), "describe the GPU");
  if (properties.major < 8) {
    fail(ErrorCode::unsupported, "{} has compute capability {}.{}, and --device cuda needs 8.0 or more",
         properties.name, properties.major, properties.minor);
  }
  // The engine's thread will use this one, whichever the program has chosen on the thread that loads.
  check(cudaSetDevice(0), "open the GPU");
  return properties;
}

bool is_idle(const Memory& block) { return block.use_count() == 1; }

}  // namespace

Gpu::Gpu() : properties(first_device()), queue(is_hopper()) {
  const auto allow_shared_memory = [](auto kernel) {
    check(cudaFuncSetAttribute(kernel.entry, cudaFuncAttributeMaxDynamicSharedMemorySize, kernel.shared_bytes),
          "load the kernels");
  };
  for (const AttentionKernel& flash : kernels().flash) allow_shared_memory(flash.kernel);
  if (!is_hopper()) return;
  for (const AttentionKernel& flash : kernels().hopper) allow_shared_memory(flash.kernel);
  allow_shared_memory(kernels().few_rows.for_rows(kFewRows));
}

Memory Gpu::allocate(std::size_t bytes) {
  bytes = round_up<std::size_t>(std::max<std::size_t>(bytes, 1), 256);
  std::vector<Memory>& alike = blocks_[bytes];
  if (const auto idle = std::ranges::find_if(alike, is_idle); idle != alike.end()) return *idle;

  void* memory = nullptr;
  cudaError_t status = cudaMalloc(&memory, bytes);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    queue.finish();
    for (auto& [size, blocks] : blocks_) std::erase_if(blocks, is_idle);
    status = cudaMalloc(&memory, bytes);
  }
  check(status, fmt::format("allocate {:.1f} MB more", static_cast<double>(bytes) / 1e6));
  return alike.emplace_back(static_cast<std::byte*>(memory), Destroyer<cudaFree>());
}

Memory Gpu::upload(std::span<const std::byte> bytes) {
  Memory memory = working(bytes.size());
  for (std::size_t done = 0; done < bytes.size(); done += Queue::kStagingBytes) {
    const auto piece = bytes.subspan(done, std::min(bytes.size() - done, Queue::kStagingBytes));
    const std::size_t words = piece.size() / 4;
    queue.launch(kernels().copy, grid_for(1, words), {nullptr, {queue.stage(piece), memory.get() + done}, words});
  }
  return memory;
}

void Gpu::move(std::span<const Move> moves, std::size_t bytes_each) {
  const std::size_t words = bytes_each / 4;
  queue.launch(kernels().copy, grid_for(static_cast<int>(moves.size()), words), {queue.stage(moves), {}, words});
}

std::size_t Gpu::free_memory() {
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "measure its memory");
  return free;
}

}  // namespace simak::cuda
