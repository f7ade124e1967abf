#pragma once

// All that the kernels use of CUDA. The tests have a software model with the same names.

#include <cstddef>
#include <cstdint>

#define SIMAK_DEVICE __device__ __forceinline__
#define SIMAK_KERNEL(threads) __global__ __launch_bounds__(threads, 1) void
#define SIMAK_UNROLL _Pragma("unroll")
#define SIMAK_KEEP_LOOP _Pragma("unroll 1")

namespace simak::cuda {

template <auto kKernel>
const void* entry_of() {
  return reinterpret_cast<const void*>(kKernel);
}

SIMAK_DEVICE int thread_index() { return threadIdx.x; }
SIMAK_DEVICE int block_threads() { return blockDim.x; }
SIMAK_DEVICE int grid_row() { return blockIdx.x; }
SIMAK_DEVICE int grid_column() { return blockIdx.y; }
SIMAK_DEVICE int grid_columns() { return gridDim.y; }

SIMAK_DEVICE std::byte* shared_memory() {
  extern __shared__ __align__(128) std::byte bytes[];
  return bytes;
}

SIMAK_DEVICE void sync_block() { __syncthreads(); }
SIMAK_DEVICE void sync_warp() { __syncwarp(); }
SIMAK_DEVICE int increment(int* counter) { return atomicAdd(counter, 1); }

/// The value of the lane whose number differs from this one's by the bits of `mask`.
template <class Value>
SIMAK_DEVICE Value exchange(Value value, int mask) {
  return __shfl_xor_sync(0xFFFFFFFF, value, mask);
}

SIMAK_DEVICE std::uint32_t bits_of(float value) { return __float_as_uint(value); }
SIMAK_DEVICE float float_of(std::uint32_t bits) { return __uint_as_float(bits); }
SIMAK_DEVICE float quick_divide(float a, float b) { return __fdividef(a, b); }

SIMAK_DEVICE float quick_exp2(float x) {
  float y;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

/// Rounds both to bfloat16.
SIMAK_DEVICE std::uint32_t pack_pair(float low, float high) {
  std::uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

SIMAK_DEVICE std::uint32_t shared_address(const void* at) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(at));
}

/// Starts to copy 16 bytes to shared memory, or to fill them with zeros unless `is_read`.
SIMAK_DEVICE void start_copy(void* to, const void* from, bool is_read) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(shared_address(to)), "l"(__cvta_generic_to_global(from)), "r"(is_read ? 16 : 0)
               : "memory");
}

/// Waits for this thread's own copies.
SIMAK_DEVICE void finish_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

/// Four 8 x 8 matrices of bfloat16. Lane 8 * m + r names row r of matrix m.
SIMAK_DEVICE void load_matrices(std::uint32_t (&to)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(shared_address(row))
               : "memory");
}

SIMAK_DEVICE void load_transposed(std::uint32_t (&to)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(shared_address(row))
               : "memory");
}

/// sums [16, 8] += a [16, 16] x b [16, 8], over a warp. Lane 4 * g + t has sums (g, 2t), (g, 2t + 1), and the same of
/// row g + 8.
SIMAK_DEVICE void multiply(float (&sums)[4], const std::uint32_t (&a)[4], std::uint32_t b0, std::uint32_t b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

}  // namespace simak::cuda
