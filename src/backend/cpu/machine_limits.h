#pragma once

#include "backend/cpu/workers.h"
#include "simak/result.h"

namespace simak::cpu {

/// The best rates seen at reading memory and at the format's micro-kernel, on all threads.
MachineLimits measure_limits(Workers& workers, const WeightFormat& format);

}  // namespace simak::cpu
