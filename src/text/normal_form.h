#pragma once

#include <string_view>

#include "text/aligned_text.h"

namespace simak::text {

/// A normalizer's step that gives the form of this name: NFC, NFD, NFKC or NFKD.
class NormalForm {
 public:
  explicit NormalForm(std::string_view name) : compatible_(name[2] == 'K'), composed_(name.back() == 'C') {}
  void operator()(AlignedText& text) const;

 private:
  bool compatible_;
  bool composed_;
};

}  // namespace simak::text
