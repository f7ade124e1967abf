# simak's side of bench/run.
add_executable(bench_driver EXCLUDE_FROM_ALL driver/attention.cpp driver/main.cpp driver/serving.cpp)
simak_unity(bench_driver)
target_link_libraries(bench_driver PRIVATE simak_tasks)
# It mostly waits while it is timed, so optimising it further would just lengthen the build.
target_compile_options(bench_driver PRIVATE -O1)

if(TARGET cuda_model)
  add_subdirectory(cuda)
endif()
