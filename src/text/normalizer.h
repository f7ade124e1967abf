#pragma once

#include <functional>
#include <vector>

#include "base/config.h"
#include "text/aligned_text.h"

namespace simak::text {

/// Rewrites a text before it is split into words.
struct Normalizer {
  std::vector<std::function<void(AlignedText&)>> steps;

  /// Appends the steps of tokenizer.json's `normalizer`, which may be null.
  void read(const Config& normalizer);

  void apply(AlignedText& text) const {
    for (const auto& step : steps) {
      if (!text.bytes.empty()) step(text);
    }
  }
};

}  // namespace simak::text
