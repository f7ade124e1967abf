#include "tasks/loaded.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/fail.h"
#include "models/sentence.h"

namespace simak::tasks {
namespace {

std::vector<std::string_view> commands_of(const ModelInfo& info) {
  std::vector<std::string_view> commands;
  if (info.task == Task::next_token) commands = {"generate", "score"};
  if (info.family != Family::encoder_decoder) commands.emplace_back("embed");
  return commands;
}

}  // namespace

Loaded::Loaded(const std::filesystem::path& folder, const Options& options) : runner(open_runner(folder, options)) {
  const std::filesystem::path base = transformer_folder(folder);
  tokenizer = std::make_shared<const text::Tokenizer>(base);
  chat_template = text::ChatTemplate::load(base);
  config = Config::read(base / "config.json");
  generation = exists(base / "generation_config.json") ? Config::read(base / "generation_config.json") : config;
  sentence = Config::read_if_present(base / "sentence_bert_config.json");
  prompts = Config::read_if_present(folder / "config_sentence_transformers.json");
  has_modules = exists(folder / "modules.json");
}

void Loaded::require(std::string_view command) const {
  const std::vector<std::string_view> commands = commands_of(info());
  if (std::ranges::count(commands, command) > 0) return;
  fail(ErrorCode::unsupported, "this {} model cannot {}; it can: {}", info().architecture, command,
       fmt::join(commands, ", "));
}

}  // namespace simak::tasks
