#pragma once

#include <memory>

#include "nn/transformer.h"

// One function for each family of architectures. registry.cpp says which `model_type` goes to which.

namespace simak {

std::unique_ptr<Model> load_bert(Loader& in);
std::unique_ptr<Model> load_gpt2(Loader& in);
std::unique_ptr<Model> load_llama(Loader& in);
std::unique_ptr<Model> load_t5(Loader& in);

}  // namespace simak
