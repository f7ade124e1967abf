# Under a sanitizer, each instruction set takes minutes to compile.
option(SIMAK_LOCAL_KERNELS "Leave out the AVX-512 and AMX kernels if this machine has no AVX-512" OFF)

# Builds src/backend/cpu/isa/kernels.cpp for one instruction set, as the table `table` in the library `into`.
# Further arguments are compiler options. `isa` is the name that SIMAK_ISA knows it by.
function(simak_kernels into table isa)
  set(target simak_kernels_${table})
  add_library(${target} OBJECT ${PROJECT_SOURCE_DIR}/src/backend/cpu/isa/kernels.cpp)
  target_link_libraries(${target} PRIVATE simak_base hwy::hwy)
  target_compile_definitions(${target} PRIVATE HWY_COMPILE_ONLY_STATIC SIMAK_KERNELS=${table} SIMAK_ISA_NAME="${isa}")
  # Always optimised, so that shared inline functions leave no copy here for the linker to pick. Words are read as
  # floats and as 16-bit halves.
  target_compile_options(${target} PRIVATE -O2 -fno-strict-aliasing ${ARGN})
  target_sources(${into} PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

target_link_libraries(simak_backend PRIVATE hwy::hwy)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  simak_kernels(simak_backend kGeneric generic)
  simak_kernels(simak_backend kAvx2 avx2 -march=haswell -maes -mtune=generic)
  if(SIMAK_LOCAL_KERNELS)
    include(CheckSourceRuns)
    check_source_runs(CXX [[int main() { return !__builtin_cpu_supports("avx512f"); }]] SIMAK_RUNS_AVX512)
  endif()
  if(SIMAK_RUNS_AVX512 OR NOT SIMAK_LOCAL_KERNELS)
    simak_kernels(simak_backend kAvx512 avx512 -march=skylake-avx512 -maes)
    simak_kernels(simak_backend kAvx512Vnni avx512 -march=icelake-server)
    simak_kernels(simak_backend kAmx amx -march=icelake-server
                  -DSIMAK_TILE_INSTRUCTIONS="backend/cpu/isa/tile_instructions.h")
  else()
    target_compile_definitions(simak_backend PRIVATE SIMAK_WITHOUT_AVX512)
  endif()
else()
  simak_kernels(simak_backend kGeneric generic -DHWY_BASELINE_TARGETS=HWY_EMU128 -DHWY_BROKEN_EMU128=0)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    simak_kernels(simak_backend kNeon neon)
    simak_kernels(simak_backend kNeonDot neon -march=armv8.2-a+dotprod)
  endif()
endif()
