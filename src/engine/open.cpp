#include <cstdlib>

#include "backend/cpu/cpu_backend.h"
#include "base/fail.h"
#include "base/machine.h"
#include "engine/runner.h"
#include "models/registry.h"

namespace simak {
namespace {

constexpr int kMostThreads = 1024;
constexpr int kMostStepTokens = 1 << 16;

}  // namespace

std::unique_ptr<Runner> open_runner(const std::filesystem::path& folder, const Options& options) {
  if (options.threads < 0 || options.threads > kMostThreads) {
    fail(ErrorCode::bad_request, "threads must be from 1 to {}, not {}", kMostThreads, options.threads);
  }
  if (options.step_tokens < 1 || options.step_tokens > kMostStepTokens) {
    fail(ErrorCode::bad_request, "step_tokens must be from 1 to {}, not {}", kMostStepTokens, options.step_tokens);
  }
  const char* isa = std::getenv("SIMAK_ISA");
  auto ops = cpu::make_backend(cpu::best_kernels(isa ? isa : ""), options.precision,
                               options.threads > 0 ? options.threads : usable_cpus());
  auto model = load_model(folder, *ops);
  return std::make_unique<Runner>(std::move(ops), std::move(model), options);
}

}  // namespace simak
