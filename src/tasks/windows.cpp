#include "tasks/windows.h"

#include <algorithm>

#include "base/fail.h"

namespace simak::tasks {
namespace {

constexpr int kUsualOverlap = 128;
/// All the windows are in memory at once. Together they may have so many times the text's tokens, or so few.
constexpr std::int64_t kMostRepeats = 16;
constexpr std::int64_t kFewTokens = 1 << 15;

Positions positions_of(const std::vector<int>& sequences, int sequence) {
  const auto first = static_cast<int>(std::ranges::find(sequences, sequence) - sequences.begin());
  return {first, first + static_cast<int>(std::ranges::count(sequences, sequence))};
}

}  // namespace

Windows::Windows(const text::Encoding& whole, int sequence, int length)
    : whole_(&whole),
      text_(positions_of(whole.sequences, sequence)),
      length_(length),
      room_(length - (static_cast<int>(whole.ids.size()) - text_tokens())) {}

Window Windows::at(int first) const {
  const int count = std::min(room_, text_tokens() - first);
  const auto cut = [&]<class T>(const std::vector<T>& all) {
    if (all.empty()) return all;
    std::vector<T> part(all.begin(), all.begin() + text_.first);
    part.insert(part.end(), all.begin() + text_.first + first, all.begin() + text_.first + first + count);
    part.insert(part.end(), all.begin() + text_.end, all.end());
    return part;
  };
  return {{.ids = cut(whole_->ids),
           .type_ids = cut(whole_->type_ids),
           .offsets = cut(whole_->offsets),
           .words = cut(whole_->words)},
          {text_.first, text_.first + count}};
}

std::vector<Window> Windows::slide(std::optional<int> overlap) const {
  if (room_ < 1) {
    fail(ErrorCode::bad_request, "a window of {} tokens has no room for the text, since {} others come with it",
         length_, length_ - room_);
  }
  // Beside a long question, the usual overlap would leave a window hardly any new tokens.
  const int usual = std::min(kUsualOverlap, length_ / 2);
  const int shared = overlap.value_or(usual * 4 > room_ * 3 ? room_ / 2 : usual);
  if (shared < 0 || (shared >= room_ && text_tokens() > room_)) {
    fail(ErrorCode::bad_request, "a window holds {} tokens of the text, so the overlap must be from 0 to {}, not {}",
         room_, room_ - 1, shared);
  }
  const std::int64_t most = std::max(kFewTokens, kMostRepeats * text_tokens());
  if (text_tokens() > room_ && std::int64_t{text_tokens() - room_} / (room_ - shared) * length_ > most) {
    fail(ErrorCode::bad_request,
         "windows of {} tokens that move on by only {} would hold the text more than {} times; use less overlap",
         length_, room_ - shared, kMostRepeats);
  }
  std::vector<Window> windows{at(0)};
  for (int first = 0; first + room_ < text_tokens();) {
    first += room_ - shared;
    windows.push_back(at(first));
  }
  return windows;
}

}  // namespace simak::tasks
