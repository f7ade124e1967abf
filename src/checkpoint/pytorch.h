#pragma once

#include <memory>

#include "checkpoint/stored_tensor.h"

namespace simak {

/// Finds the tensors of a state dict that `torch.save` wrote, as a zip file or as the stream used before PyTorch 1.6.
StoredTensors index_pytorch(const std::shared_ptr<const File>& file);

}  // namespace simak
