# simak's side of bench/run.
add_executable(bench_driver EXCLUDE_FROM_ALL driver/attention.cpp driver/main.cpp driver/scaling.cpp driver/serving.cpp)
simak_unity(bench_driver)
target_link_libraries(bench_driver PRIVATE simak_tasks)
set(pool_share _ZN5simak10ThreadPool5shareEiPKvPFvS2_iiE)  # ThreadPool::share, which scaling.cpp stands in for.
target_compile_definitions(bench_driver PRIVATE SIMAK_POOL_SHARE="${pool_share}")
target_link_options(bench_driver PRIVATE LINKER:--wrap=${pool_share})
# It mostly waits while it is timed, so optimising it further would just lengthen the build.
target_compile_options(bench_driver PRIVATE -O1)

if(TARGET cuda_model)
  add_subdirectory(cuda)
endif()
