#include "backend/cuda/host/machine_limits.h"

#include <chrono>

namespace simak::cuda {
namespace {

constexpr int kRounds = 5;
constexpr int kRepeats = 4;

struct DeviceCopy {
  Move move;
  std::size_t bytes;

  void run(cudaStream_t stream) const {
    check(cudaMemcpyAsync(move.to, move.from, bytes, cudaMemcpyDeviceToDevice, stream), "copy");
  }
};

template <class Work>
double best_rate(Gpu& gpu, double amount, Work work) {
  double best = 0;
  for (int round = 0; round < kRounds; ++round) {
    gpu.queue.finish();
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kRepeats; ++i) work();
    gpu.queue.finish();
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    best = std::max(best, kRepeats * amount / seconds.count());
  }
  return best;
}

double bandwidth(Gpu& gpu) {
  const std::size_t bytes = std::min<std::size_t>(std::bit_floor(Gpu::free_memory() / 8), 1 << 30);
  const Memory from = gpu.working(bytes);
  const Memory to = gpu.working(bytes);
  return best_rate(gpu, 2 * static_cast<double>(bytes),
                   [&] { gpu.queue.record(DeviceCopy{{from.get(), to.get()}, bytes}); });
}

// On random values: a GPU multiplies zeros faster. The size keeps every multiprocessor busy.
double matrix_flops(Gpu& gpu, Backend& ops) {
  const int size = 64 * static_cast<int>(std::bit_floor<unsigned>(gpu.properties.multiProcessorCount));
  const auto read = [=](int first, int count, float* out) {
    for (int i = 0; i < count * size; ++i) out[i] = static_cast<float>(random_bits(first, i) >> 40) * 0x1p-23F - 1;
  };
  const auto weight = ops.pack({size, size, read}, {});
  const Buffer x = ops.allocate(size, size);
  const Buffer y = ops.allocate(size, size);
  std::vector<std::int32_t> rows(size);
  std::ranges::iota(rows, 0);
  ops.embed(*weight, rows, 1, {}, x);
  return best_rate(gpu, 2.0 * size * size * size, [&] { ops.linear(x, *weight, {}, y); });
}

}  // namespace

MachineLimits measure_limits(Gpu& gpu, Backend& ops) {
  return {.read_bytes_per_second = bandwidth(gpu), .matrix_flops = matrix_flops(gpu, ops)};
}

}  // namespace simak::cuda
