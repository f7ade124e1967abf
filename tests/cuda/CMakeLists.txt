# The CUDA backend's programs, whether or not SIMAK_CUDA is on: cuda/ has those for a GPU, and cuda-model/ those over a
# software model of one. They are the objects of simak and test_backend, linked with the backend instead of its absence.

add_library(cuda_model STATIC model/kernels.cpp model/runtime.cpp model/threads.cpp)
target_include_directories(cuda_model PUBLIC ..)
target_link_libraries(cuda_model PUBLIC simak_ops CUDA::toolkit)
target_compile_definitions(cuda_model PRIVATE SIMAK_CUDA_INSTRUCTIONS="cuda/model/instructions.h")
# A fortified longjmp refuses to change stacks.
target_compile_options(cuda_model PRIVATE -O2 -fno-strict-aliasing -U_FORTIFY_SOURCE)

add_library(cuda_cases OBJECT backend_test.cpp)
target_include_directories(cuda_cases PRIVATE ..)
target_link_libraries(cuda_cases PRIVATE simak_backend GTest::gmock)
target_compile_options(cuda_cases PRIVATE -O0)

# The program `folder`/`name`, as the target `name`_`folder`. Further arguments are its sources.
function(simak_cuda_program folder name)
  add_executable(${name}_${folder} ${ARGN})
  target_link_libraries(${name}_${folder} PRIVATE simak_cuda_host
                        $<IF:$<STREQUAL:${folder},cuda>,simak_cuda_kernels,cuda_model>)
  set_target_properties(${name}_${folder} PROPERTIES OUTPUT_NAME ${name}
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
endfunction()

# The same, from the objects of the program that has that name.
function(simak_relink folder name)
  get_target_property(objects ${name} SOURCES)
  list(FILTER objects INCLUDE REGEX TARGET_OBJECTS)
  simak_cuda_program(${folder} ${name} $<TARGET_OBJECTS:${name}> ${objects} ${ARGN})
  target_link_libraries(${name}_${folder} PRIVATE $<TARGET_PROPERTY:${name},LINK_LIBRARIES>)
endfunction()

simak_relink(cuda simak)
simak_relink(cuda-model simak)
simak_relink(cuda test_backend $<TARGET_OBJECTS:cuda_cases>)
simak_relink(cuda-model test_backend $<TARGET_OBJECTS:cuda_cases> failures_test.cpp)
target_compile_options(test_backend_cuda-model PRIVATE -O0)

add_test(NAME cuda_on_a_gpu COMMAND test_backend_cuda --gtest_filter=*/cuda_*)
set_tests_properties(cuda_on_a_gpu PROPERTIES SKIP_REGULAR_EXPRESSION "needs NVIDIA's driver|needs a GPU")
add_test(NAME cuda_on_the_model COMMAND test_backend_cuda-model --gtest_filter=*/cuda_*:CudaModel.*)
set_tests_properties(cuda_on_the_model PROPERTIES ENVIRONMENT SIMAK_REQUIRE_CUDA=1)
