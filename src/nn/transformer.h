#pragma once

#include <memory>

#include "nn/heads.h"
#include "nn/layers.h"
#include "nn/model.h"
#include "nn/stack.h"
#include "nn/vocabulary.h"

namespace simak {

// The last step of a model file. Each completes the loader's description from the stacks.
std::unique_ptr<Model> decoder_only(Loader& in, Stack decoder, TaskHead head);
std::unique_ptr<Model> encoder_only(Loader& in, Stack encoder, TaskHead head = {});
std::unique_ptr<Model> encoder_decoder(Loader& in, Stack encoder, Stack decoder, TaskHead head);

}  // namespace simak
