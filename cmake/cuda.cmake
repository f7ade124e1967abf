# The CUDA backend. Its host code and its kernels are two libraries, so that the tests can put a model of a GPU under
# the very same host code.
option(SIMAK_CUDA "Build --device cuda into simak. It has never been run on a GPU" OFF)
option(SIMAK_CUDA_TESTS "If nvcc is there, build the tests of the CUDA backend" ${SIMAK_TESTS})

if(SIMAK_CUDA)
  find_package(CUDAToolkit 13 REQUIRED)
  target_sources(simak_backend PRIVATE $<TARGET_OBJECTS:simak_cuda_host>)
  target_link_libraries(simak_backend PRIVATE simak_cuda_kernels)
else()
  target_sources(simak_backend PRIVATE src/backend/cuda/absent.cpp)
  if(SIMAK_CUDA_TESTS)
    find_package(CUDAToolkit 13 QUIET)
  endif()
  if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE OR NOT TARGET CUDA::cublasLt)
    return()
  endif()
  # nvcc refuses a host compiler that is newer than itself. NVCC_CCBIN names another.
  execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -E -x cu /dev/null RESULT_VARIABLE refused OUTPUT_QUIET ERROR_QUIET)
  if(refused)
    message(STATUS "No tests of the CUDA backend: nvcc does not take this compiler. Name an older one in NVCC_CCBIN")
    return()
  endif()
endif()

file(GLOB sources CONFIGURE_DEPENDS src/backend/cuda/host/*.cpp)
add_library(simak_cuda_host OBJECT ${sources})
target_link_libraries(simak_cuda_host PUBLIC simak_ops CUDA::toolkit)
simak_unity(simak_cuda_host)

# One file does not need CMake's CUDA language, whose checks would slow down or break every build that has no use for it.
# nvcc has no C++23, so what this file includes is C++20. As on the CPU, contraction is off.
# Newer GPUs compile the PTX for sm_80 as they start.
set(source ${PROJECT_SOURCE_DIR}/src/backend/cuda/kernels/kernels.cu)
add_custom_command(
  OUTPUT cuda_kernels.o
  COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -std=c++20 -O2 -Xcompiler -fPIC -lineinfo
          --fmad=false --expt-relaxed-constexpr -Werror cross-execution-space-call --threads 2
          -gencode arch=compute_80,code=[sm_80,compute_80] -gencode arch=compute_90a,code=sm_90a
          -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/src -MD -MF cuda_kernels.d
          -c ${source} -o cuda_kernels.o
  DEPENDS ${source}
  DEPFILE cuda_kernels.d
  VERBATIM)
add_library(simak_cuda_kernels STATIC cuda_kernels.o)
set_target_properties(simak_cuda_kernels PROPERTIES LINKER_LANGUAGE CXX)
target_link_libraries(simak_cuda_kernels PUBLIC CUDA::cublasLt CUDA::cudart_static)
