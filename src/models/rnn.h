#pragma once

#include <memory>

#include "nn/embedding.h"
#include "nn/model.h"
#include "nn/rnn.h"

// What the recurrent models share. docs/recurrent.md defines their checkpoint.

namespace simak {

Cell cell_of(const Config& config);
/// A torch.nn.Embedding of the config's vocabulary.
Embeddings rnn_embeddings(const Scope& module, const Config& config);
RnnEncoder rnn_encoder(Loader& in, const Config& config, int inputs, PackOptions input_packing = {});

std::unique_ptr<Model> load_rnn_seq2seq(Loader& in, const Config& config);

}  // namespace simak
