// What a build without CUDA has in place of the backend.

#include "backend/cuda/cuda_backend.h"
#include "base/fail.h"

namespace simak::cuda {

std::unique_ptr<Backend> make_backend(const Options& /*options*/) {
  fail(ErrorCode::unsupported,
       "--device cuda is not supported by this build; use --device cpu, or configure with -DSIMAK_CUDA=ON");
}

}  // namespace simak::cuda
