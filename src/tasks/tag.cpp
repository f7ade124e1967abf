#include <algorithm>

#include "tasks/heads.h"
#include "tasks/inputs.h"
#include "tasks/offsets.h"
#include "tasks/tasks.h"
#include "tasks/windows.h"

namespace simak::tasks {
namespace {

/// A token, a word or an entity.
struct Piece {
  std::string_view label;
  text::ByteRange bytes;
  float score = 0;
};

/// Turns the logits of one text's windows into entities.
struct Tagger {
  std::string text;
  Aggregation aggregation;
  std::shared_ptr<const std::vector<std::string>> labels;
  std::optional<Token> unknown;

  /// Some tokenizers do not split a text into words, and then spaces do.
  [[nodiscard]] bool continues_word(const text::Encoding& input, int token) const {
    if (aggregation == Aggregation::none || aggregation == Aggregation::simple) return false;
    if (input.words[token] != input.words[token - 1] || input.ids[token] == unknown) return false;
    const std::size_t begin = input.offsets[token].begin;
    return begin == 0 || (text[begin - 1] != ' ' && text[begin] != ' ');
  }

  /// Tokens or words, each with its best label.
  [[nodiscard]] std::vector<Piece> pieces(const Window& window, Features logits) const {
    const auto row = [&](int token) {
      const auto columns = static_cast<std::size_t>(logits.columns);
      return std::span(logits.values).subspan((token - window.text.first) * columns, columns);
    };
    for (int token = window.text.first; token < window.text.end; ++token) softmax(row(token));

    std::vector<Piece> found;
    for (int first = window.text.first, end = 0; first < window.text.end; first = end) {
      std::span<float> scores = row(first);
      for (end = first + 1; end < window.text.end && continues_word(window.input, end); ++end) {
        if (aggregation == Aggregation::average) std::ranges::transform(scores, row(end), scores.begin(), std::plus());
        if (aggregation == Aggregation::max && std::ranges::max(row(end)) > std::ranges::max(scores)) scores = row(end);
      }
      const auto best = std::ranges::max_element(scores);
      found.push_back({(*labels)[best - scores.begin()],
                       {window.input.offsets[first].begin, window.input.offsets[end - 1].end},
                       *best / static_cast<float>(aggregation == Aggregation::average ? end - first : 1)});
    }
    return found;
  }
};

/// Joins each piece to those after it that have the same kind of label and no B- on it.
std::vector<Piece> grouped(const std::vector<Piece>& pieces) {
  const auto kind = [](std::string_view label) {
    return label.starts_with("B-") || label.starts_with("I-") ? label.substr(2) : label;
  };
  std::vector<Piece> groups;
  for (auto first = pieces.begin(), end = first; first != pieces.end(); first = end) {
    end = std::find_if(first + 1, pieces.end(), [&](const Piece& next) {
      return next.label.starts_with("B-") || kind(next.label) != kind(first->label);
    });
    double sum = 0;
    for (auto piece = first; piece != end; ++piece) sum += piece->score;
    groups.push_back({first->label.substr(first->label.find('-') + 1),
                      {first->bytes.begin, std::prev(end)->bytes.end},
                      static_cast<float>(sum / static_cast<double>(end - first))});
  }
  return groups;
}

/// Of entities that overlap because their windows do, the longer stays, and then the surer.
std::vector<Entity> without_overlaps(std::vector<Entity> entities) {
  std::ranges::stable_sort(entities, {}, [](const Entity& entity) { return entity.span.start; });
  const auto rank = [](const Entity& entity) { return std::pair(entity.span.end - entity.span.start, entity.score); };
  std::vector<Entity> kept;
  for (Entity& entity : entities) {
    if (kept.empty() || entity.span.start >= kept.back().span.end) {
      kept.push_back(std::move(entity));
    } else if (rank(entity) > rank(kept.back())) {
      kept.back() = std::move(entity);
    }
  }
  return kept;
}

}  // namespace

Pending<Tagging> tag(const Loaded& model, const TagRequest& request) {
  model.require("tag");
  const text::Encoding whole = model.tokenizer->encode(request.text, {.offsets = true});
  const Windows cutter(whole, 0, trained_limit(model));
  std::vector<Window> windows = cutter.text_tokens() > 0 ? cutter.slide(request.overlap) : std::vector<Window>();

  Jobs jobs;
  Usage usage;
  std::vector<Reading> readings;
  for (const Window& window : windows) {
    usage.prompt_tokens += static_cast<int>(window.input.ids.size());
    readings.push_back(read_rows(model, jobs, {window.input.ids, window.input.type_ids}, Readout::task, window.text));
  }
  Tagger tagger{request.text, request.aggregation, model.labels, special_id(model, "unk_token")};
  return after(std::move(jobs), [tagger = std::move(tagger), windows = std::move(windows), readings, usage] {
    CodePointCounter code_points(tagger.text);
    std::vector<Entity> entities;
    for (std::size_t i = 0; i < windows.size(); ++i) {
      const std::vector<Piece> pieces = tagger.pieces(windows[i], std::move(readings[i]->result));
      for (const Piece& piece : tagger.aggregation == Aggregation::none ? pieces : grouped(pieces)) {
        if (piece.label != "O")
          entities.push_back({std::string(piece.label), code_points.span(piece.bytes), piece.score});
      }
    }
    return Tagging{windows.size() > 1 ? without_overlaps(std::move(entities)) : std::move(entities), usage};
  });
}

}  // namespace simak::tasks
