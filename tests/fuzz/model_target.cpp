#include "simak/engine.h"
#include "target.h"

namespace simak::fuzz {
namespace {

/// Loads a fixture with some of its files replaced, and asks it for everything that it says it can do.
void run_model(const Parts& parts) {
  const std::string folder = write_folder(parts, prepared("models", part(parts, "@model")));
  attempt([&] { inspect(folder); });
  const auto precision = static_cast<Precision>(part(parts, "config.json").size() % 4);
  Engine engine(folder, {.precision = precision, .threads = 1, .kv_bytes = 1 << 20, .cache_weights = false});
  const std::string text = "Snow fell on the old mill, then melted.";
  const Series series{{1, 2, 3, 4, 5, 6}, 3};
  const std::map<std::string, std::function<void()>> tasks{
      {"generate", [&] { engine.generate({.prompt = text, .max_tokens = 3}).get(); }},
      {"score", [&] { engine.score({.text = text}).get(); }},
      {"embed", [&] { engine.embed({.text = text}).get(); }},
      {"rerank", [&] { engine.rerank({.query = "When?", .text = text}).get(); }},
      {"classify", [&] { engine.classify({.text = text}).get(); }},
      {"tag", [&] { engine.tag({.text = text}).get(); }},
      {"answer", [&] { engine.answer({.question = "When?", .text = text}).get(); }},
      {"fill", [&] { engine.fill({.text = "a [MASK] <mask>"}).get(); }},
      {"predict", [&] { engine.predict({series}).get(); }},
      {"attention", [&] { (void)engine.attention({.input = {.prompt = "mill", .raw = true}}).get().html(""); }}};
  for (const std::string& task : engine.describe().tasks) {
    if (tasks.contains(task)) attempt(tasks.at(task));
  }
}

const Target kModel("model", run_model);

}  // namespace
}  // namespace simak::fuzz
