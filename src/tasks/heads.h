#pragma once

#include <cmath>
#include <memory>
#include <span>

#include "search/reading.h"
#include "tasks/pending.h"

// Reading a model's heads, and turning their logits into scores.

namespace simak::tasks {

/// Its `result` is there once the jobs have ended.
using Reading = std::shared_ptr<ReadFeatures>;

/// Submits the job that gives a head's output for `rows`, which the head may pool into one.
Reading read_rows(const Loaded& model, Jobs& jobs, text::Encoding input, Readout head, Positions rows);

/// The same for the one row of a sequence classifier's logits.
Reading read_label_logits(const Loaded& model, Jobs& jobs, text::Encoding input);

void softmax(std::span<float> logits);
inline float sigmoid(float logit) { return 1 / (1 + std::exp(-logit)); }

}  // namespace simak::tasks
