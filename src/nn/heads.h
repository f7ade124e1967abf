#pragma once

#include "nn/layers.h"
#include "nn/model.h"

// Task heads, and the token embeddings that they may share their weights with.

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
TaskHead token_labels(const Scope& module, int width, bool bias = true);
TaskHead answer_span(const Scope& module, int width);

struct Vocabulary {
  Weight embeddings;
  TaskHead head;
};

/// The tables that lead into a vocabulary of `size` tokens and out of it: one, if `tie_word_embeddings` says so.
struct TokenTables {
  Weight embeddings;
  Weight logits;
};
TokenTables token_tables(const Scope& embeddings, const Scope& logits, const Config& config, int size, int width);

/// A decoder's embeddings, at `table` under `base`, and the head that it was saved with.
Vocabulary decoder_vocabulary(const Scope& base, std::string_view table, const Config& config, int width,
                              std::string_view logits = "lm_head");

/// Where an encoder of BERT's kind keeps the heads that differ in name.
struct EncoderHeads {
  struct {
    Scope dense;
    Act act;
    Scope norm;
    Scope logits;
    Scope bias;  ///< Another name for the logits' bias.
  } masked;
  struct {
    Scope dense;
    Act act;
    Scope labels;
  } sequence;
};

/// Its "embeddings.word_embeddings", and the head that it was saved with.
Vocabulary encoder_vocabulary(const Scope& base, const Config& config, const Layers& layers, const EncoderHeads& heads);

/// An encoder-decoder's token tables, which are usually one.
struct SharedVocabulary {
  Weight source;
  Weight target;
  Weight logits;  ///< Only of a model that `generates`.
};
SharedVocabulary shared_vocabulary(const Scope& base, const Config& config, int width, bool generates);

/// The head for sequence labels or an answer span that BART and T5 put on their decoders.
TaskHead encoder_decoder_head(Loader& in, Task task, int width);

}  // namespace simak
