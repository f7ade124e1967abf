#pragma once

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "ops/selection.h"

namespace simak {

using Tokens = std::vector<Token>;

/// Positions [first, end) of a sequence.
struct Positions {
  int first = 0;
  int end = 0;
};

/// Which of a model's heads to read.
enum class Readout { task, embedding };

/// Rows of a head's output, on the host.
struct Features {
  std::vector<float> values;
  int columns = 0;
};

/// What a request wants of a model. It holds the request's token sequences, says which of their rows it needs, and is
/// told the results. It never calls the model, and knows nothing of pages or batches.
class Search {
 public:
  explicit Search(Tokens start) { sequences_.push_back(std::move(start)); }
  virtual ~Search() = default;

  /// All have the same length.
  [[nodiscard]] const std::vector<Tokens>& sequences() const { return sequences_; }
  [[nodiscard]] int length() const { return static_cast<int>(sequences_.front().size()); }

  /// The most sequences and tokens that it may come to.
  [[nodiscard]] virtual int max_width() const { return 1; }
  [[nodiscard]] virtual int max_length() const { return length(); }

  /// The rows that it needs of each sequence.
  [[nodiscard]] virtual Positions wanted() const = 0;

  /// If set, it is told that head's output for all the wanted rows at once, and is not asked for selections.
  [[nodiscard]] virtual std::optional<Readout> readout() const { return std::nullopt; }
  virtual void tell_features(Features /*features*/) {}  // NOLINT(performance-unnecessary-value-param)

  /// Otherwise each wanted row's logits go through a selection. It is told each result once, in order.
  [[nodiscard]] virtual Selection ask(int /*sequence*/, int /*position*/) const { return {}; }
  virtual void tell(int /*sequence*/, Selected /*selected*/) {}  // NOLINT(performance-unnecessary-value-param)

  /// What it would ask next if its one sequence had grown to `tokens`, which must outlive the selection.
  [[nodiscard]] virtual Selection foresee(std::span<const Token> /*tokens*/) const { return {}; }

  /// Called when it has been told everything. It extends its sequences, and returns for each the index of the one
  /// that it grew from: none if it is finished.
  virtual std::vector<int> advance() { return {}; }

 protected:
  std::vector<Tokens> sequences_;
};

}  // namespace simak
