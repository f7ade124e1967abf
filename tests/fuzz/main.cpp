// Runs the target that SIMAK_FUZZ_TARGET names. With libFuzzer, that drives it. Without, this is a property test: the
// arguments are a number of seeded mutations to try, and the files to start from.

#include <sys/time.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <random>
#include <sstream>
#include <vector>

#include "mutator.h"
#include "target.h"

namespace simak::fuzz {
namespace {

/// Of CPU time, so that a busy machine gives no false finding. Sanitizers make some limits take twenty times as long.
constexpr int kMostSeconds = 30;

Target::Run chosen = nullptr;

void run(std::string_view input) {
  require(chosen != nullptr, "SIMAK_FUZZ_TARGET names no target");
  const itimerval limit{.it_value = {kMostSeconds}};
  std::signal(SIGPROF, [](int) { require(false, "an input takes too long"); });  // NOLINT(bugprone-signal-handler)
  setitimer(ITIMER_PROF, &limit, nullptr);
  attempt([&] { chosen(split(input)); });
}

}  // namespace

Target::Target(const char* name, Run run) noexcept {
  const char* wanted = std::getenv("SIMAK_FUZZ_TARGET");
  if (wanted != nullptr && std::strcmp(wanted, name) == 0) chosen = run;
}

}  // namespace simak::fuzz

#ifdef SIMAK_LIBFUZZER

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

std::size_t LLVMFuzzerMutate(char* data, std::size_t size, std::size_t most);

int LLVMFuzzerInitialize(int*, char***) {
  // scripts/fuzz limits the CPU time, and libFuzzer takes SIGUSR1 as a request to finish.
  std::signal(SIGXCPU, [](int) { std::raise(SIGUSR1); });
  return 0;
}

int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  simak::fuzz::run({data, size});
  return 0;
}

std::size_t LLVMFuzzerCustomCrossOver(const char* data, std::size_t size, const char* donor, std::size_t donor_size,
                                      char* out, std::size_t most, unsigned seed) {
  const std::string result = simak::fuzz::mutated({data, size}, {donor, donor_size}, seed, [](std::string& text) {
    const std::size_t before = text.size();
    text.resize(before + 64);
    text.resize(LLVMFuzzerMutate(text.data(), std::max<std::size_t>(before, 1), text.size()));
  });
  return result.copy(out, most);
}

std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size, std::size_t most, unsigned seed) {
  return LLVMFuzzerCustomCrossOver(data, size, data, size, data, most, seed);
}
}
// NOLINTEND(readability-identifier-naming)

#else

int main(int count, char** arguments) {  // NOLINT(bugprone-exception-escape): that is a finding.
  simak::fuzz::require(count > 2, "usage: fuzz MUTATIONS FILE...");
  std::vector<std::string> seeds;
  for (int index = 2; index < count; ++index) {
    seeds.push_back((std::ostringstream() << std::ifstream(arguments[index], std::ios::binary).rdbuf()).str());
  }
  std::mt19937 random;  // NOLINT(cert-msc32-c,cert-msc51-cpp): every run tries the same inputs.
  const auto change_a_byte = [&](std::string& text) {
    const std::size_t at = random() % (text.size() + 1);
    const std::size_t removed = random() % 4 == 0 ? 0 : 1;
    text.replace(at, removed, 1, static_cast<char>(random() % 2 == 0 ? random() : random() % 128));
  };
  const std::size_t inputs = seeds.size() + std::stoul(arguments[1]);
  for (std::size_t index = 0; index < inputs; ++index) {
    std::string input = seeds[index % seeds.size()];
    for (std::size_t changes = index < seeds.size() ? 0 : 1 + random() % 3; changes > 0; --changes) {
      const std::string& donor = seeds[random() % seeds.size()];
      input = simak::fuzz::mutated(input, donor, random(), change_a_byte);
    }
    std::ofstream("last-input", std::ios::binary) << input;
    simak::fuzz::run(input);
  }
}

#endif
