#include <sstream>

#include "batch.h"
#include "commands.h"

namespace simak::cli {
namespace {

void write(const Classification& result, Reply& reply) {
  for (const Label& label : result.labels) reply.item(label.label, label.score);
  reply.fields(result);
}

std::vector<std::string> split_labels(const std::vector<std::string>& lists) {
  std::vector<std::string> labels;
  for (const std::string& list : lists) {
    std::istringstream rest(list);
    for (std::string label; std::getline(rest >> std::ws, label, ',');) {
      label.erase(label.find_last_not_of(" \t\r\n") + 1);
      if (!label.empty()) labels.push_back(label);
    }
  }
  if (labels.empty() && !lists.empty()) throw UsageError("--labels takes labels with commas between them");
  return labels;
}

}  // namespace

int run_classify(Arguments& arguments) {
  Settings settings;
  ClassifyRequest request;
  std::vector<std::string> lists;
  std::optional<std::string> hypothesis;
  add_common(arguments, settings);
  arguments.group("CLASSIFICATION");
  arguments.texts("--labels", "A,B,C", lists, "Choose among these, with an NLI model");
  arguments.text("--template", "TEXT", hypothesis, "How a label is put to it (default: \"This example is {}.\")");
  arguments.flag("--multi-label", request.multi_label, "Score each label by itself, so that many or none may apply");
  arguments.parse();
  request.truncate = settings.truncate;
  request.labels = split_labels(lists);
  if (hypothesis && (lists.empty() || !hypothesis->contains("{}"))) {
    throw UsageError("--template needs --labels, and a {} where the label goes");
  }
  if (hypothesis) request.hypothesis = *hypothesis;

  Batch batch(settings);
  Engine engine = open_engine(settings, "classify");
  return batch.run([&](const Record& record) {
    request.text = record.text();
    request.pair = record.setting("text_pair");
    return make_job(engine.classify(request), write);
  });
}

}  // namespace simak::cli
