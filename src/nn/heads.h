#pragma once

#include "nn/model.h"

namespace simak {

/// A model's task head, with its meaning.
struct TaskHead {
  Task task = Task::none;
  Head head;
};

/// What a checkpoint was fine-tuned for, by the adapter's `task_type` or config.json's `architectures`: labels or an
/// answer span. A language model's is `none`.
Task saved_task(const Loader& in);
/// The same, but `none` if the `base` model was saved alone. Sentence models often keep the class of their parent.
Task saved_task(const Scope& base);

/// A head's hidden layer, as wide as its input. Heads are small, so they stay float32.
Linear head_layer(const Scope& module, int width, Act act, bool bias = true);
/// A head's last layer, with as many labels as it was stored with.
Linear label_layer(const Scope& module, int width, bool bias = true);

TaskHead next_token(Linear logits);
/// A hidden layer over one of the sequence's rows, and then the labels.
TaskHead sequence_labels(PoolMode pooling, const Scope& dense, Act act, const Scope& labels, int width);
TaskHead token_labels(const Scope& module, int width, bool bias = true);
TaskHead answer_span(const Scope& module, int width);

/// The head for labels or an answer span that `transformers` puts on a decoder.
TaskHead decoder_head(Loader& in, Task task, const Config& config, int width);
/// The head for sequence labels or an answer span that BART and T5 put on their decoders.
TaskHead encoder_decoder_head(Loader& in, Task task, int width);

}  // namespace simak
