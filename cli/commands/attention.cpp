#include <algorithm>
#include <sstream>

#include "batch.h"
#include "commands.h"
#include "heat_map.h"

namespace simak::cli {
namespace {

constexpr int kMostIndex = 1 << 16;

/// "0,2-5"
std::vector<int> parse_indices(const std::string& text) {
  std::vector<int> indices;
  std::istringstream rest(text + ",");
  for (int first = 0; rest.peek() != EOF || indices.empty();) {
    char next = 0;
    rest >> first >> next;
    int last = first;
    if (next == '-') rest >> last >> next;
    if (!rest || next != ',' || first < 0 || last < first || last >= kMostIndex)
      throw UsageError("numbers from 0, such as 0,2-5");
    while (first <= last) indices.push_back(first++);
  }
  return indices;
}

}  // namespace

int run_attention(Arguments& arguments) {
  Settings settings;
  AttentionRequest options;
  std::optional<std::string> target;
  add_common(arguments, settings);
  arguments.group("MAPS (--output may name a .html page or a .safetensors file)");
  arguments.option(
      "--layers", "0,2-5", [&](const std::string& text) { options.layers = parse_indices(text); },
      "Only these layers, counted from 0");
  arguments.option(
      "--heads", "0,2-5", [&](const std::string& text) { options.heads = parse_indices(text); }, "Only these heads");
  arguments.text("--target", "TEXT", target,
                 "What an encoder-decoder's decoder reads; or let it generate, with --max-tokens");
  add_generation(arguments, options.input);
  add_languages(arguments, options.input.languages);
  arguments.parse();
  options.input.truncate = settings.truncate;
  if (target) options.target = *target;

  const std::string file = settings.io.output.value_or("");
  const bool as_page = file.ends_with(".html") || file.ends_with(".htm");
  const bool as_tensors = file.ends_with(".safetensors");
  for (const char* picture : {".png", ".jpg", ".svg", ".pdf"}) {
    if (file.ends_with(picture)) throw UsageError("--output takes no picture, but a .html page can export one");
  }
  if ((as_page || as_tensors) && settings.io.json)
    throw UsageError("--json cannot go with a .html or .safetensors output");
  const HeatMapStyle style{.each_head = !options.layers.empty() && !options.heads.empty(), .on_screen = file.empty()};

  // Maps are large, so one input's are written before the next one's are made.
  Batch batch(settings, {.standard_input = Stdin::document, .in_turn = true, .one_input = as_page || as_tensors});
  Engine engine = open_engine(settings, "attention");
  const bool reads_numbers = std::ranges::contains(engine.describe().tasks, "predict");
  return batch.run([&](const Record& record) {
    AttentionRequest request = options;
    if (reads_numbers) {
      request.series = record.series();
    } else {
      request.input = record.generation(options.input);
    }
    if (auto own = record.input("target", "target_ids")) request.target = std::move(own);
    return make_job(engine.attention(request), [&](const Attention& result, Reply& reply) {
      reply.fields(result);
      if (!reply.plain()) return;
      reply.document(as_page      ? result.html(settings.model)
                     : as_tensors ? result.safetensors()
                                  : heat_map(result, style));
    });
  });
}

}  // namespace simak::cli
