#pragma once

#include <memory>

#include "nn/layers.h"
#include "nn/model.h"
#include "nn/stack.h"

namespace simak {

/// A model's task head, with its meaning.
struct TaskHead {
  Task task = Task::none;
  Head head;
};

TaskHead next_token(Linear logits);

/// A decoder's token embeddings, and its next-token head if it was saved with one.
struct Vocabulary {
  Weight embeddings;
  TaskHead head;
};

/// Loads `embeddings` and "lm_head", as `vocab_size` and `tie_word_embeddings` say.
Vocabulary vocabulary(const Scope& embeddings, const Config& config, int width);

// The last step of a model file. Each completes the loader's description from the stacks.
std::unique_ptr<Model> decoder_only(Loader& in, Stack decoder, TaskHead head);
std::unique_ptr<Model> encoder_only(Loader& in, Stack encoder, TaskHead head = {});
std::unique_ptr<Model> encoder_decoder(Loader& in, Stack encoder, Stack decoder, TaskHead head);

}  // namespace simak
