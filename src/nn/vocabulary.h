#pragma once

#include "nn/heads.h"
#include "nn/layers.h"

// Token embeddings, with the task head that may share their weights.

namespace simak {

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

}  // namespace simak
