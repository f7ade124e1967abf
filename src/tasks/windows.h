#pragma once

#include <optional>
#include <vector>

#include "search/search.h"
#include "text/tokenizer.h"

namespace simak::tasks {

/// An input of limited length, which holds part of a long text and all that stands around it.
struct Window {
  text::Encoding input;
  Positions text;  ///< Where the part is in `input`.
};

/// Cuts one of the texts of an encoding into windows of at most `length` tokens.
class Windows {
 public:
  /// `sequence` is 0 or 1. `whole` must outlive this.
  Windows(const text::Encoding& whole, int sequence, int length);

  /// How many of the text's tokens a window holds. It may be 0 or less.
  [[nodiscard]] int room() const { return room_; }
  [[nodiscard]] int text_tokens() const { return text_.end - text_.first; }

  /// The window that starts at the text's token `first`. There must be `room`.
  [[nodiscard]] Window at(int first) const;
  /// Windows over all of the text, each of which repeats the last `overlap` tokens of the one before.
  [[nodiscard]] std::vector<Window> slide(std::optional<int> overlap) const;

 private:
  const text::Encoding* whole_;
  Positions text_;
  int length_;
  int room_;
};

}  // namespace simak::tasks
