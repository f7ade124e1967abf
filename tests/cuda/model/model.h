#pragma once

// A software model of a GPU, of CUDA's runtime and of cuBLASLt, after their documentation. It finds faults of logic. It
// says nothing of speed, of what nvcc makes of the kernels, or of where the real ones differ from what is written here.

#include <cstddef>
#include <cstdio>
#include <cstdlib>

namespace simak::cuda::model {

/// What the runtime reports. A test may change it.
struct Machine {
  int driver = 13000;
  int devices = 1;
  int major = 9;
  std::size_t memory = std::size_t{1} << 30;
  bool fails_launches = false;
  int graph_launches = 0;
};

inline Machine machine;

/// What an entry point points at.
struct Entry {
  void (*call)(const void* args);
  std::size_t args_bytes;
  int shared_limit = 48 << 10;
};

/// Whether these bytes are within one allocation on the device.
bool is_on_device(const void* at, std::size_t bytes);
void run_grid(const Entry& entry, const void* args, int rows, int columns, int threads, std::size_t shared_bytes);

/// For what would be undefined on a GPU.
inline void require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "the model of CUDA: a rule was broken: %s\n", rule);
  std::abort();
}

}  // namespace simak::cuda::model
