#pragma once

#include <memory>

#include "nn/transformer.h"

// One function for each architecture. registry.cpp says which `model_type` goes to which.

namespace simak {

// Decoder-only
std::unique_ptr<Model> load_gemma(Loader& in);
std::unique_ptr<Model> load_gemma2(Loader& in);
std::unique_ptr<Model> load_gemma3(Loader& in);
std::unique_ptr<Model> load_gemma3_text(Loader& in);
std::unique_ptr<Model> load_gpt2(Loader& in);
std::unique_ptr<Model> load_gpt_bigcode(Loader& in);
std::unique_ptr<Model> load_llama(Loader& in);
std::unique_ptr<Model> load_mistral(Loader& in);
std::unique_ptr<Model> load_phi3(Loader& in);
std::unique_ptr<Model> load_qwen2(Loader& in);
std::unique_ptr<Model> load_qwen3(Loader& in);
std::unique_ptr<Model> load_smollm3(Loader& in);

// Encoder-only
std::unique_ptr<Model> load_bert(Loader& in);
std::unique_ptr<Model> load_distilbert(Loader& in);
std::unique_ptr<Model> load_modernbert(Loader& in);
std::unique_ptr<Model> load_mpnet(Loader& in);
std::unique_ptr<Model> load_roberta(Loader& in);

// Encoder-decoder
std::unique_ptr<Model> load_bart(Loader& in);
std::unique_ptr<Model> load_m2m_100(Loader& in);
std::unique_ptr<Model> load_marian(Loader& in);
std::unique_ptr<Model> load_mbart(Loader& in);
std::unique_ptr<Model> load_mt5(Loader& in);
std::unique_ptr<Model> load_t5(Loader& in);

// Recurrent: many-to-one, or encoder-decoder
std::unique_ptr<Model> load_rnn(Loader& in);

}  // namespace simak
