#include "backend/cuda/kernels/kernels.cu"
