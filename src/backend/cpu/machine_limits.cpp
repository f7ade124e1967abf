#include "backend/cpu/machine_limits.h"

#include <atomic>
#include <chrono>
#include <cstring>

#include "base/machine.h"

namespace simak::cpu {
namespace {

constexpr std::size_t kPiece = 4 << 20;
constexpr int kMostPieces = 256;  // Far more than any cache holds.
constexpr int kRounds = 7;

/// `work` returns the amount that it did.
template <class Work>
double best_rate(Work work) {
  double best = 0;
  for (int round = 0; round < kRounds; ++round) {
    const auto start = std::chrono::steady_clock::now();
    const double amount = work();
    best = std::max(best, amount / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

}  // namespace

MachineLimits measure_limits(Workers& workers, const WeightFormat& format) {
  const int pieces = static_cast<int>(std::clamp<std::uint64_t>(available_memory() / 2 / kPiece, 1, kMostPieces));
  const Memory memory = allocate_memory(pieces * kPiece);
  workers.pool.run(pieces, [&](int piece, int /*thread*/) { std::memset(memory.get() + piece * kPiece, 1, kPiece); });

  const auto read = [&] {
    workers.pool.run(pieces, [&](int piece, int /*thread*/) {
      workers.kernels.read_through(memory.get() + piece * kPiece, kPiece);
    });
    return static_cast<double>(pieces * kPiece);
  };
  const auto multiply = [&] {
    std::atomic<double> flops = 0;
    workers.pool.run(16 * workers.pool.size(), [&](int /*task*/, int /*thread*/) { flops += format.exercise(4096); });
    return flops.load();
  };
  return {.read_bytes_per_second = best_rate(read), .matrix_flops = best_rate(multiply)};
}

}  // namespace simak::cpu
