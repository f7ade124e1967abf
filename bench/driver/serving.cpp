#include <algorithm>
#include <atomic>
#include <thread>

#include "driver.h"

namespace simak::bench {

Json time_clients(Engine& engine, const Json& request) {
  const auto prompts = request.at("prompts").get<Prompts>();
  const auto lengths = request.at("lengths").get<std::vector<int>>();
  std::vector<double> waits(prompts.size());
  std::atomic<std::size_t> next = 0;
  const auto client = [&] {
    for (std::size_t i = next++; i < prompts.size(); i = next++) {
      waits[i] = engine.generate(greedy(prompts[i], lengths[i])).get().timings.first_token;
    }
  };
  const Statistics before = engine.statistics();
  const double seconds = seconds_for([&] {
    std::vector<std::jthread> clients(request.at("clients").get<int>());
    for (std::jthread& thread : clients) thread = std::jthread(client);
  });
  const Statistics after = engine.statistics();
  return {{"seconds", seconds},
          {"waits", waits},
          {"allocated_slots", after.allocated_slots - before.allocated_slots},
          {"filled_slots", after.filled_slots - before.filled_slots}};
}

Json time_stall(Engine& engine, const Json& request) {
  const auto prompts = request.at("prompts").get<Prompts>();
  GenerateRequest running = greedy(prompts.front(), 1000);
  running.top_logprobs = 0;  // So that each token is a delta, whatever its text.
  Stream stream = engine.generate(running);
  stream.next();

  const std::uint64_t first_step = engine.statistics().steps;
  const Stream newcomer = engine.generate(greedy(prompts.back(), 1));
  std::size_t tokens = 0;
  double longest = 0;
  while (!newcomer.ready()) longest = std::max(longest, seconds_for([&] { tokens += stream.next()->logprobs.size(); }));
  return {{"steps", engine.statistics().steps - first_step}, {"tokens", tokens}, {"seconds", longest}};
}

}  // namespace simak::bench
