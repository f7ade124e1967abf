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
SIMAK_DEVICE int grid_rows() { return gridDim.x; }
SIMAK_DEVICE int grid_column() { return blockIdx.y; }
SIMAK_DEVICE int grid_columns() { return gridDim.y; }

SIMAK_DEVICE std::byte* shared_memory() {
  extern __shared__ __align__(1024) std::byte bytes[];
  return bytes;
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
inline constexpr bool kIsHopper = true;
#else
inline constexpr bool kIsHopper = false;
#endif

/// On Hopper, a kernel may begin as soon as all blocks of the one before it have said so.
SIMAK_DEVICE void let_next_begin() {
  if constexpr (kIsHopper) asm volatile("griddepcontrol.launch_dependents;");
}

/// Waits for the earlier kernels. Every thread must, and until then it may only read weights.
SIMAK_DEVICE void take_turn() {
  let_next_begin();
  if constexpr (kIsHopper) asm volatile("griddepcontrol.wait;" ::: "memory");
}

SIMAK_DEVICE void prefetch(const void* at) { asm volatile("prefetch.L2 [%0];" : : "l"(at)); }

/// Keeps a local array out of the registers.
template <class Item>
SIMAK_DEVICE Item* in_memory(Item* items) {
  asm volatile("" : "+l"(items));
  return items;
}

SIMAK_DEVICE void sync_block() { __syncthreads(); }
SIMAK_DEVICE void sync_warp() { __syncwarp(); }
SIMAK_DEVICE int increment(int* counter) { return atomicAdd(counter, 1); }

/// The value of the lane whose number differs from this one's by the bits of `mask`.
template <class Value>
SIMAK_DEVICE Value exchange(Value value, int mask) {
  return __shfl_xor_sync(0xFFFFFFFF, value, mask);
}

SIMAK_DEVICE bool in_any_lane(bool holds) { return __any_sync(0xFFFFFFFF, holds); }
/// Tells the compiler that all lanes have this value.
SIMAK_DEVICE int same_in_warp(int value) { return __shfl_sync(0xFFFFFFFF, value, 0); }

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

SIMAK_DEVICE void end_copy_group() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// All but the latest `kLeft`.
template <int kLeft>
SIMAK_DEVICE void finish_copy_groups() {
  asm volatile("cp.async.wait_group %0;" : : "n"(kLeft) : "memory");
}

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

// The rest is for Hopper alone. A group is four warps.

/// In shared memory. A round ends when the expected number of threads have arrived.
class Barrier {
 public:
  SIMAK_DEVICE void expect(int threads) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" : : "r"(shared_address(&state_)), "r"(threads) : "memory");
  }
  SIMAK_DEVICE void arrive() {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" : : "r"(shared_address(&state_)) : "memory");
  }
  /// Until this round has ended. It must be the current one or the one before, and round -1 has always ended.
  SIMAK_DEVICE void await(unsigned round) {
    asm volatile("{ .reg .pred ended; again: mbarrier.try_wait.parity.shared.b64 ended, [%0], %1; @!ended bra again; }"
                 :
                 : "r"(shared_address(&state_)), "r"(round % 2)
                 : "memory");
  }

 private:
  std::uint64_t state_;
};

/// A whole group changes how many registers each of its threads has.
template <int kLeft>
SIMAK_DEVICE void give_up_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" : : "n"(kLeft));
}
template <int kTotal>
SIMAK_DEVICE void claim_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" : : "n"(kTotal));
}

/// What this thread has written to shared memory.
SIMAK_DEVICE void show_to_tensor_cores() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

/// A place in a `Tile`, counted in chunks.
using TileAddress = std::uint32_t;
SIMAK_DEVICE TileAddress address_of(const void* tile) { return shared_address(tile) % (1 << 18) / 16; }

/// The compiler must have these values ready here.
SIMAK_DEVICE void settle(std::uint32_t (&pairs)[4]) {
  asm volatile("" : "+r"(pairs[0]), "+r"(pairs[1]), "+r"(pairs[2]), "+r"(pairs[3])::"memory");
}

SIMAK_DEVICE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

/// Starts sums [64, 64] = a [64, 16] x b [16, 64] over a group, or adds that. Each warp has 16 rows, laid out as in
/// `multiply`. The rows of the tile are b's columns, or with `kRowsAreSummed` its rows.
template <bool kRowsAreSummed>
SIMAK_DEVICE void start_product(float (*sums)[4], const std::uint32_t (&a)[4], TileAddress b, bool adds) {
  constexpr std::uint32_t kLayout = 1 << 30 | 1024 / 16;  // The swizzle, and the chunks in eight rows.
#define SIMAK_FOUR(i) "+f"(sums[i][0]), "+f"(sums[i][1]), "+f"(sums[i][2]), "+f"(sums[i][3])
  asm volatile(
      "{ .reg .pred adds; .reg .b64 b; setp.ne.b32 adds, %38, 0; mov.b64 b, {%36, %37};"
      "wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16 {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, "
      "%13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, {%32, %33, %34, "
      "%35}, b, adds, 1, 1, %39; }"
      : SIMAK_FOUR(0), SIMAK_FOUR(1), SIMAK_FOUR(2), SIMAK_FOUR(3), SIMAK_FOUR(4), SIMAK_FOUR(5), SIMAK_FOUR(6),
        SIMAK_FOUR(7)
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b), "n"(kLayout), "r"(int{adds}), "n"(int{kRowsAreSummed}));
}

/// Until then, neither the sums nor the operands may be touched.
template <int kCount>
SIMAK_DEVICE void finish_products(float (&sums)[kCount][4]) {
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
  SIMAK_UNROLL
  for (int i = 0; i < kCount; ++i) asm volatile("" : SIMAK_FOUR(i)::"memory");
#undef SIMAK_FOUR
}

}  // namespace simak::cuda
