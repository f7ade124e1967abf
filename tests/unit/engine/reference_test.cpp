// tests/e2e compares far more with transformers. This much also runs where only the engine can be built: on emulated
// Arm.

#include <gtest/gtest.h>

#include "backend/cpu/cpu_backend.h"
#include "base/config.h"
#include "engine/scheduler.h"
#include "models/registry.h"
#include "search/reading.h"

namespace simak::test {
namespace {

TEST(Reference, ALoneColdRunScoresAsTransformersDoes) {
  const std::filesystem::path folder = SIMAK_FIXTURES "/models/llama";
  const Config scores = Config::read(folder / "reference.json")["scores"];
  Tokens tokens;
  for (const Config& id : scores["inputs"].items().front()["token_ids"].items()) tokens.push_back(id.integer());
  const std::vector<Config> expected = scores["outputs"].items().front()["logprobs"].items();

  const auto ops = cpu::make_backend(cpu::best_kernels(""), Precision::f32, 1);
  const auto model = load_model(folder, *ops, {.precision = Precision::f32});
  const auto search = std::make_shared<ReadLogprobs>(tokens, Positions{0, static_cast<int>(tokens.size()) - 1}, 1);
  const auto job = std::make_shared<Job>();
  job->search = search;
  Scheduler scheduler(*model, *ops, {});
  scheduler.add(job);
  while (!scheduler.is_idle()) scheduler.step();

  ASSERT_EQ(search->result.size(), expected.size());
  for (std::size_t i = 0; i < expected.size(); ++i)
    EXPECT_NEAR(search->result[i].target_score, expected[i].real(), 1e-4);
}

}  // namespace
}  // namespace simak::test
