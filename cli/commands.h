#pragma once

#include "arguments.h"

// One function for each command, in commands/. It declares its arguments, parses them, and returns the exit status.
namespace simak::cli {

int run_generate(Arguments& arguments);
int run_chat(Arguments& arguments);
int run_score(Arguments& arguments);
int run_embed(Arguments& arguments);
int run_rerank(Arguments& arguments);
int run_classify(Arguments& arguments);
int run_tag(Arguments& arguments);
int run_answer(Arguments& arguments);
int run_fill(Arguments& arguments);
int run_predict(Arguments& arguments);
int run_attention(Arguments& arguments);
int run_inspect(Arguments& arguments);
int run_tokenize(Arguments& arguments);
int run_pull(Arguments& arguments);
int run_cache(Arguments& arguments);
int run_serve(Arguments& arguments);
int run_bench(Arguments& arguments);

}  // namespace simak::cli
