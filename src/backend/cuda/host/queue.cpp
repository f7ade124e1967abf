#include "backend/cuda/host/queue.h"

namespace simak::cuda {
namespace {

constexpr int kMostPending = 4096;
/// Capturing a list costs as much as running it several times, and a short one gains nothing.
constexpr int kFewestInGraph = 8;
constexpr int kSightingsForGraph = 3;
constexpr std::size_t kMostRepeats = 128;

}  // namespace

Queue::Queue(bool overlap) : overlap_(overlap) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
  stream_.reset(stream);
  make_staging(kStagingBytes);
}

void Queue::make_staging(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaMallocHost(&memory, bytes), "pin memory for transfers");
  decltype(host_staging_) host(static_cast<std::byte*>(memory));
  check(cudaMalloc(&memory, bytes), "allocate memory for transfers");
  device_staging_.reset(static_cast<std::byte*>(memory));
  host_staging_ = std::move(host);
  capacity_ = bytes;
}

Queue::Staged Queue::stage(std::size_t bytes) {
  bytes = round_up<std::size_t>(bytes, 16);
  if (staged_ + bytes > capacity_) finish();
  if (bytes > capacity_) make_staging(std::bit_ceil(bytes));
  staged_ += bytes;
  return {host_staging_.get() + staged_ - bytes, device_staging_.get() + staged_ - bytes};
}

void Queue::append(Runner runner, const void* command, std::size_t bytes) {
  if (failure_) std::rethrow_exception(failure_);
  commands_.append(reinterpret_cast<const char*>(&runner), sizeof(runner));
  commands_.append(static_cast<const char*>(command), bytes);
  ++recorded_;
  if (++pending_ == kMostPending) finish();
}

void Queue::finish() { read(nullptr, nullptr, 0); }

void Queue::read(void* to, const void* from, std::size_t bytes, int rows, std::size_t pitch) {
  if (failure_) std::rethrow_exception(failure_);
  try {
    submit();
    if (bytes > 0 && rows > 0) {
      check(rows == 1 ? cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream_.get())
                      : cudaMemcpy2DAsync(to, bytes, from, pitch, bytes, rows, cudaMemcpyDeviceToHost, stream_.get()),
            "read a result");
    }
    check(cudaStreamSynchronize(stream_.get()), "run its kernels");
  } catch (...) {
    failure_ = std::current_exception();
    throw;
  }
  commands_.clear();
  pending_ = 0;
  staged_ = 0;
}

void Queue::submit() {
  if (staged_ > 0) {
    check(cudaMemcpyAsync(device_staging_.get(), host_staging_.get(), staged_, cudaMemcpyHostToDevice, stream_.get()),
          "copy to the GPU");
  }
  if (cudaGraphExec_t graph = graph_of_commands())
    return check(cudaGraphLaunch(graph, stream_.get()), "launch a graph");
  run_commands();
}

void Queue::run_commands() {
  for (const char* at = commands_.data(); at < commands_.data() + commands_.size();) {
    Runner runner = nullptr;
    std::memcpy(static_cast<void*>(&runner), at, sizeof(runner));
    at += sizeof(runner);
    at += runner(at, stream_.get());
  }
}

// Null until the list has been run as it is, which also lets CUDA load its kernels outside of a capture.
cudaGraphExec_t Queue::graph_of_commands() {
  if (pending_ < kFewestInGraph) return nullptr;
  Repeat& repeat = repeats_[commands_];
  repeat.last_seen = recorded_;
  if (repeats_.size() > kMostRepeats) {
    repeats_.erase(std::ranges::min_element(repeats_, {}, [](const auto& entry) { return entry.second.last_seen; }));
  }
  if (repeat.graph || ++repeat.sightings < kSightingsForGraph) return repeat.graph.get();

  check(cudaStreamBeginCapture(stream_.get(), cudaStreamCaptureModeThreadLocal), "begin a graph");
  run_commands();
  cudaGraph_t captured = nullptr;
  check(cudaStreamEndCapture(stream_.get(), &captured), "capture a graph");
  const Owned<cudaGraph_t, cudaGraphDestroy> owner(captured);
  cudaGraphExec_t graph = nullptr;
  check(cudaGraphInstantiate(&graph, captured, 0), "instantiate a graph");
  repeat.graph.reset(graph);
  return graph;
}

}  // namespace simak::cuda
