#include "tasks/loaded.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/fail.h"
#include "models/sentence.h"

namespace simak::tasks {
namespace {

namespace fs = std::filesystem;

int output_width(const Head& head, const ModelInfo& info) {
  int width = info.width * std::max(static_cast<int>(head.pooling.size()), 1);
  for (const auto& layer : head.layers) {
    if (const auto* linear = std::get_if<Linear>(&layer)) width = linear->weight->outputs;
  }
  return width;
}

std::vector<std::string> read_labels(const Model& model, const Config& config) {
  std::vector<std::string> labels;
  if (model.info.task != Task::sequence_labels && model.info.task != Task::token_labels) return labels;
  const Config names = config["id2label"];
  for (int id = 0; id < output_width(model.task_head, model.info); ++id) {
    const Config name = names[std::to_string(id)];
    labels.push_back(name.is_number() ? std::to_string(name.integer()) : name.text(fmt::format("LABEL_{}", id)));
  }
  return labels;
}

SentenceFiles read_sentence_files(const fs::path& folder, const fs::path& base) {
  SentenceFiles files;
  if (!exists(folder / "modules.json")) return files;
  files.model = Config::read_if_present(folder / "config_sentence_transformers.json");
  // Early versions named the file after the architecture.
  for (const char* name : {"bert", "roberta", "distilbert", "xlm-roberta"}) {
    const fs::path file = base / fmt::format("sentence_{}_config.json", name);
    if (files.transformer.keys().empty()) files.transformer = Config::read_if_present(file);
  }
  for (const SentenceModule& module : sentence_modules(folder)) {
    if (module.type == "LogitScore") files.verdict = Config::read(module.folder / "config.json");
    if (module.type == "Dense") files.pools_into_score = files.model["model_type"].text("") == "CrossEncoder";
  }
  return files;
}

std::vector<std::string> read_language_tags(const Loaded& model) {
  const ModelInfo& info = model.info();
  std::vector<std::string> tags;
  if (info.architecture != "marian") return tags;
  for (Token id = 0; id < info.source_vocabulary; ++id) {
    const std::string_view token = model.tokenizer->token_of(id);
    if (token.starts_with(">>") && token.ends_with("<<")) tags.emplace_back(token.substr(2, token.size() - 4));
  }
  std::ranges::sort(tags);
  return tags;
}

bool passes_type_ids(const fs::path& base) {
  const Config names = Config::read_if_present(base / "tokenizer_config.json")["model_input_names"];
  return !names ||
         std::ranges::any_of(names.items(), [](const Config& name) { return name.text() == "token_type_ids"; });
}

std::vector<std::string> tasks_of(const Loaded& model) {
  const Task head = model.info().task;
  const SentenceFiles& sentence = model.sentence;
  const bool has_score = (head == Task::sequence_labels && model.labels->size() == 1) ||
                         (head == Task::next_token && sentence.verdict) ||
                         (sentence.pools_into_score && model.embedding_width == 1);
  std::vector<std::string> tasks;
  const auto add_if = [&](bool able, const char* task) {
    if (able) tasks.emplace_back(task);
  };
  add_if(head == Task::next_token, "generate");
  add_if(head == Task::next_token && model.chat_template, "chat");
  add_if(head == Task::next_token, "score");
  add_if(has_score, "rerank");
  add_if(head == Task::sequence_labels, "classify");
  add_if(head == Task::token_labels, "tag");
  add_if(head == Task::answer_span, "answer");
  add_if(head == Task::masked_token, "fill");
  add_if(model.info().family != Family::encoder_decoder && !sentence.pools_into_score && model.tokenizer, "embed");
  add_if(head == Task::values, "predict");
  add_if(!model.info().attention.empty(), "attention");
  return tasks;
}

/// What a model lacks that cannot do a task.
std::string_view need_of(std::string_view task) {
  if (task == "chat") return "a language model with a chat template";
  if (task == "rerank") return "a classifier with one output, or a language model with a LogitScore in modules.json";
  if (task == "classify") return "a sequence classification head";
  if (task == "tag") return "a token classification head";
  if (task == "answer") return "a question answering head";
  if (task == "fill") return "a masked language model";
  if (task == "embed") return "an encoder-only or decoder-only model of text";
  if (task == "predict") return "a recurrent model for regression";
  if (task == "attention") return "a model that has attention";
  return task == "generate" || task == "score" ? "a decoder with a language model head" : "a task of that name";
}

}  // namespace

std::future<TextSide> start_reading_text_side(const fs::path& folder) {
  return std::async([folder] {
    const fs::path base = transformer_folder(folder);
    TextSide side{text::ChatTemplate::load(base)};
    side.tokenizer =
        std::make_shared<const text::Tokenizer>(base, side.chat_template ? side.chat_template->markup() : "");
    return side;
  });
}

Loaded::Loaded(std::shared_ptr<Runner> running, const fs::path& folder, const Options& options,
               std::future<TextSide> text_side)
    : runner(std::move(running)) {
  const fs::path base = transformer_folder(folder);
  config = Config::read(base / "config.json");
  generation = exists(base / "generation_config.json") ? Config::read(base / "generation_config.json") : config;
  labels = std::make_shared<const std::vector<std::string>>(read_labels(runner->model(), config));
  sentence = read_sentence_files(folder, base);
  if (info().input_values == 0) {
    TextSide side = text_side.get();
    chat_template = std::move(side.chat_template);
    tokenizer = std::move(side.tokenizer);
  }
  language_tags = read_language_tags(*this);
  embedding_width = output_width(runner->model().embedding_head, info());
  takes_type_ids = info().token_types > 1 && passes_type_ids(base);
  context_is_chosen = options.context || options.rope_scaling;
  tasks = tasks_of(*this);
}

void Loaded::require(std::string_view task) const {
  if (std::ranges::contains(tasks, task)) return;
  fail(ErrorCode::unsupported, "this {} model cannot {}, which needs {}; it can: {}", info().architecture,
       task == "attention" ? "show attention" : task, need_of(task), fmt::join(tasks, ", "));
}

}  // namespace simak::tasks
