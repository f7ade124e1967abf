#include "text/detokenizer.h"

#include <algorithm>
#include <utility>

#include "text/pipeline.h"

namespace simak::text {

Detokenizer::Detokenizer(const Tokenizer& tokenizer, std::span<const Token> context, std::vector<std::string> stops)
    : pipeline_(tokenizer.pipeline_.get()),
      stream_(pipeline_->decoder,
              std::ranges::any_of(context, [&](Token id) { return !pipeline_->token_to_decode(id, true).empty(); })),
      stops_(std::move(stops)) {
  // Text cut at a stop string that is not whole characters would not be valid UTF-8.
  std::erase_if(stops_, [](const std::string& stop) { return stop.empty() || !is_valid_utf8(stop); });
}

std::string Detokenizer::push(Token token) {
  const std::string_view text = pipeline_->token_to_decode(token, true);
  if (stopped_ || text.empty()) return {};
  stream_.push(text, held_);
  // No token follows a stop string, so nothing can spoil the byte tokens that end one.
  if (tentative_text_stops()) stream_.finish(held_);
  if (cut_at_stop()) return std::exchange(held_, {});

  std::size_t certain = held_.size();
  for (const std::string_view stop : stops_) {
    std::size_t at = held_.size() - std::min(held_.size(), stop.size() - 1);
    while (at < certain && !stop.starts_with(std::string_view(held_).substr(at))) ++at;
    certain = std::min(certain, at);
  }
  std::string piece = held_.substr(0, certain);
  held_.erase(0, certain);
  return piece;
}

std::string Detokenizer::finish() {
  if (stopped_) return {};
  stream_.finish(held_);
  cut_at_stop();
  return std::exchange(held_, {});
}

bool Detokenizer::stopped() const { return stopped_; }

bool Detokenizer::tentative_text_stops() const {
  const std::string_view tentative = stream_.tentative();
  return !tentative.empty() && std::ranges::any_of(stops_, [&](std::string_view stop) {
    if (tentative.size() >= stop.size()) return tentative.ends_with(stop);
    return stop.ends_with(tentative) && held_.ends_with(stop.substr(0, stop.size() - tentative.size()));
  });
}

bool Detokenizer::cut_at_stop() {
  std::size_t first = std::string::npos;
  for (const std::string& stop : stops_) first = std::min(first, held_.find(stop));
  stopped_ = first != std::string::npos;
  if (stopped_) held_.resize(first);
  return stopped_;
}

}  // namespace simak::text
