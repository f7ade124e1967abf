#pragma once

#include "reply.h"
#include "simak/result.h"

// A generation as the result of `generate` and `chat`.
namespace simak::cli {

/// All but the plain text, which may have been streamed.
void write_details(const Generation& result, Reply& reply);
void write_whole(const Generation& result, Reply& reply);

}  // namespace simak::cli
