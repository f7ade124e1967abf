#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <exception>
#include <span>
#include <string>
#include <unordered_map>

#include "backend/cuda/host/runtime.h"
#include "backend/cuda/kernels/kernels.h"
#include "base/arithmetic.h"

namespace simak::cuda {

struct Grid {
  int rows = 0;
  int columns = 1;
  int threads = kThreads;
};

/// For a kernel that shares each row's values with `for_columns`.
inline Grid grid_for(int rows, std::size_t values) {
  const std::size_t per_block = rows < 512 ? kThreads : 8 * kThreads;
  return {rows, static_cast<int>(std::min<std::size_t>(ceil_div(values, per_block), 4096))};
}

/// For a kernel that gives a row one block. It depends on the row's length alone, as the order of its sums must.
inline int threads_for(int values) { return std::clamp(round_up(values / 4, kWarp), kWarp, kMostThreads); }

/// Work for the GPU, which is only written down until the host needs a result. What differs between two decode steps,
/// such as tokens and pages, travels beside the commands. So their commands are the same bytes, and once such a list
/// has come up a few times it is captured as a CUDA graph.
class Queue {
 public:
  struct Staged {
    std::byte* host;
    std::byte* device;
  };

  static constexpr std::size_t kStagingBytes = 16 << 20;

  /// Kernels that `overlap` may begin before their turn.
  explicit Queue(bool overlap);

  /// Room for data that the next command reads, and no later one. Fill it, and record that command before anything
  /// else.
  Staged stage(std::size_t bytes);

  template <class Item>
  const Item* stage(std::span<const Item> items) {
    const Staged room = stage(items.size_bytes());
    std::ranges::copy(std::as_bytes(items), room.host);
    return reinterpret_cast<const Item*>(room.device);
  }

  /// `command` is plain data, with a `run(cudaStream_t)` that depends on nothing else.
  template <class Command>
  void record(Command command) {
#if __has_builtin(__builtin_clear_padding)
    __builtin_clear_padding(&command);  // Stray bytes would hide that a list has come up before.
#endif
    const Runner runner = [](const char* from, cudaStream_t stream) {
      std::array<char, sizeof(Command)> bytes{};
      std::memcpy(bytes.data(), from, bytes.size());
      std::bit_cast<Command>(bytes).run(stream);
      return bytes.size();
    };
    append(runner, &command, sizeof(command));
  }

  template <class Args>
  void launch(Kernel<Args> kernel, Grid grid, const std::type_identity_t<Args>& args) {
    if (grid.rows > 0 && grid.columns > 0) record(Launch<Args>{kernel, grid, overlap_, args});
  }

  /// How many commands there have ever been.
  [[nodiscard]] std::uint64_t recorded() const { return recorded_; }

  /// Runs all commands and waits for them. After a failure, whose lost work nobody could tell, it only ever throws.
  void finish();
  /// Finishes, and copies `rows` rows of `bytes` each, which are `pitch` apart on the device.
  void read(void* to, const void* from, std::size_t bytes, int rows = 1, std::size_t pitch = 0);

 private:
  /// Gives the size of the command.
  using Runner = std::size_t (*)(const char* command, cudaStream_t stream);

  template <class Args>
  struct Launch {
    Kernel<Args> kernel;
    Grid grid;
    bool overlaps;
    Args args;

    void run(cudaStream_t stream) {
      cudaLaunchAttribute early{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
      early.val.programmaticStreamSerializationAllowed = 1;
      const cudaLaunchConfig_t config{.gridDim = dim3(grid.rows, grid.columns),
                                      .blockDim = dim3(grid.threads),
                                      .dynamicSmemBytes = static_cast<std::size_t>(kernel.shared_bytes),
                                      .stream = stream,
                                      .attrs = &early,
                                      .numAttrs = overlaps ? 1U : 0U};
      void* argument = &args;
      check(cudaLaunchKernelExC(&config, kernel.entry, &argument), "launch a kernel");
    }
  };

  struct Repeat {
    int sightings = 0;
    std::uint64_t last_seen = 0;
    Owned<cudaGraphExec_t, cudaGraphExecDestroy> graph;
  };

  void append(Runner runner, const void* command, std::size_t bytes);
  void make_staging(std::size_t bytes);
  void submit();
  void run_commands();
  cudaGraphExec_t graph_of_commands();

  bool overlap_;
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  Owned<std::byte*, cudaFreeHost> host_staging_;
  Owned<std::byte*, cudaFree> device_staging_;
  std::size_t capacity_ = 0;
  std::size_t staged_ = 0;
  std::string commands_;
  int pending_ = 0;
  std::uint64_t recorded_ = 0;
  std::unordered_map<std::string, Repeat> repeats_;
  std::exception_ptr failure_;
};

}  // namespace simak::cuda
