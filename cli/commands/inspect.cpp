#include <fmt/format.h>

#include <algorithm>

#include "commands.h"
#include "output.h"
#include "settings.h"
#include "terminal.h"
#include "wire/json_writer.h"
#include "wire/names.h"

namespace simak::cli {
namespace {

using wire::JsonWriter;

std::string size_text(std::size_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size < 1e3) return fmt::format("{} bytes", bytes);
  return size < 1e6   ? fmt::format("{:.1f} kB", size / 1e3)
         : size < 1e9 ? fmt::format("{:.1f} MB", size / 1e6)
                      : fmt::format("{:.2f} GB", size / 1e9);
}

std::string describe_layers(const AttentionLayers& each) {
  std::string text = fmt::format("{}: layers {}, query heads {}, KV heads {}, head size {}", each.sharing(),
                                 each.layers, each.query_heads, each.kv_heads, each.head_size);
  if (each.window) text += fmt::format("; {} of the layers see {} keys", each.sliding_layers, *each.window);
  return text;
}

std::string inspection_table(const Inspection& model) {
  std::string text;
  const auto line = [&](std::string_view name, std::string_view value) {
    text += fmt::format("{:<24}{}\n", name, value);
  };
  line("architecture", fmt::format("{}, {}", model.architecture, wire::name_of(model.family)));
  line("width", std::to_string(model.width));
  if (model.vocabulary > 0) line("vocabulary", std::to_string(model.vocabulary));
  for (const AttentionLayers& each : model.attention)
    line(fmt::format("{} attention", name_of(each.kind)), describe_layers(each));
  for (const auto& [subject, trait] : model.traits) line(subject, trait);

  const std::string total = fmt::format("{}", fmt::group_digits(model.parameters));
  line("parameters", total);
  for (const auto& [part, count] : model.parts) {
    const double share = 100 * static_cast<double>(count) / static_cast<double>(model.parameters);
    line("  " + part, fmt::format("{:>{}} {:5.1f}%", fmt::group_digits(count), total.size(), share));
  }
  line("weights", size_text(model.weight_bytes));
  if (model.kv_bytes_per_token > 0) line("KV for a token", size_text(model.kv_bytes_per_token));
  line("KV cache", fmt::format("{} for {} x {} tokens", size_text(model.kv_bytes), model.batch, model.context));
  return text;
}

void write_inspection(const Inspection& model, JsonWriter& json) {
  json.field("architecture", model.architecture).field("family", wire::name_of(model.family));
  json.field("width", model.width).field("vocabulary", model.vocabulary);
  json.field("attention", [&](JsonWriter& kinds) {
    for (const AttentionLayers& each : model.attention) {
      kinds.field(name_of(each.kind), [&](JsonWriter& object) {
        object.field("kind", each.sharing()).field("layers", each.layers).field("query_heads", each.query_heads);
        object.field("kv_heads", each.kv_heads).field("head_size", each.head_size);
        if (each.window) object.field("window", *each.window).field("sliding_layers", each.sliding_layers);
      });
    }
  });
  for (auto [subject, trait] : model.traits) {
    std::ranges::replace(subject, ' ', '_');
    json.field(subject, trait);
  }
  json.field("parameters", model.parameters).field("parts", [&](JsonWriter& parts) {
    for (const auto& [part, count] : model.parts) parts.field(part, count);
  });
  json.field("weight_bytes", model.weight_bytes).field("kv_bytes_per_token", model.kv_bytes_per_token);
  json.field("context", model.context).field("batch", model.batch).field("kv_bytes", model.kv_bytes).close();
}

}  // namespace

int run_inspect(Arguments& arguments) {
  Settings settings;
  InspectRequest request;
  add_model(arguments, settings);
  add_output(arguments, settings);
  arguments.group("MEMORY");
  add_precision(arguments, request.precision);
  arguments.number<int>("--context", request.context, {1, 1 << 24},
                        "Tokens in a sequence (default: the model's, or 512)");
  arguments.number<int>("--batch", request.batch, {1, 1 << 16}, "Sequences at once (default: 1)");
  arguments.parse();

  Output output(settings.io.output);
  const Inspection model = inspect(settings.model, request, download_progress());
  if (settings.io.json) {
    JsonWriter json(output.buffer());
    write_inspection(model, json);
  }
  output.buffer() += settings.io.json ? "\n" : inspection_table(model);
  output.commit();
  return 0;
}

}  // namespace simak::cli
