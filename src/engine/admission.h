#pragma once

#include "engine/job.h"
#include "engine/kv_cache.h"

namespace simak {

/// Throws unless the job could run to its end with the model and the cache to itself.
void check_job(const Job& job, const ModelInfo& info, const KvCache& cache);

}  // namespace simak
