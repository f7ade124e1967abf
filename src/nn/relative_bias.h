#pragma once

#include "nn/loader.h"

namespace simak {

/// T5's bias on attention scores: learned for buckets of distances, which are exact nearby and logarithmic up to
/// `max_distance`. Further keys share the last bucket, so the result is a small table for `AttentionSpec::bias`.
/// A decoder's is `one_sided`: all its buckets are for earlier keys.
Buffer relative_bias(const Scope& module, int heads, int buckets, int max_distance, bool one_sided);

}  // namespace simak
