#include "backend/cpu/kernels.h"

#include <fmt/ranges.h>
#include <hwy/targets.h>

#include <algorithm>
#include <array>

#include "base/fail.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace simak::cpu {

extern const Kernels kGeneric, kAvx2, kAvx512, kAvx512Vnni, kAmx, kNeon, kNeonDot;

namespace {

#ifdef __x86_64__
constexpr std::array<std::string_view, 4> kIsaOrder{"generic", "avx2", "avx512", "amx"};

/// Linux gives a process the tile registers only when it asks.
[[maybe_unused]] bool enable_amx() {
  constexpr unsigned kBf16AndTiles = (1U << 22) | (1U << 24);  // CPUID leaf 7, EDX
  constexpr int kRequestPermission = 0x1023;                   // ARCH_REQ_XCOMP_PERM
  constexpr int kTileData = 18;                                // XFEATURE_XTILEDATA
  unsigned unused = 0;
  unsigned features = 0;
  return __get_cpuid_count(7, 0, &unused, &unused, &unused, &features) != 0 &&
         (features & kBf16AndTiles) == kBf16AndTiles && syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}
#elif defined(__aarch64__)
constexpr std::array<std::string_view, 2> kIsaOrder{"generic", "neon"};
#else
constexpr std::array<std::string_view, 1> kIsaOrder{"generic"};
#endif

}  // namespace

std::vector<const Kernels*> available_kernels() {
  std::vector<const Kernels*> found;
#ifdef __x86_64__
  const std::int64_t targets = hwy::SupportedTargets();
#ifndef SIMAK_WITHOUT_AVX512
  if ((targets & HWY_AVX3_DL) != 0 && enable_amx()) found.push_back(&kAmx);
  if ((targets & HWY_AVX3_DL) != 0) found.push_back(&kAvx512Vnni);
  if ((targets & HWY_AVX3) != 0) found.push_back(&kAvx512);
#endif
  if ((targets & HWY_AVX2) != 0) found.push_back(&kAvx2);
#elif defined(__aarch64__)
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) found.push_back(&kNeonDot);
  found.push_back(&kNeon);
#endif
  found.push_back(&kGeneric);
  return found;
}

const Kernels& best_kernels(std::string_view cap) {
  const auto rank = [](std::string_view isa) { return std::ranges::find(kIsaOrder, isa); };
  if (!cap.empty() && rank(cap) == kIsaOrder.end()) {
    fail(ErrorCode::bad_request, "SIMAK_ISA is '{}'; on this processor it can be one of {}", cap,
         fmt::join(kIsaOrder, ", "));
  }
  const std::vector<const Kernels*> kernels = available_kernels();
  return **std::ranges::find_if(kernels, [&](const Kernels* candidate) { return rank(candidate->isa) <= rank(cap); });
}

}  // namespace simak::cpu
