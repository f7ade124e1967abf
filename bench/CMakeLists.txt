# simak's side of bench/run.
add_executable(bench_driver EXCLUDE_FROM_ALL driver.cpp)
target_link_libraries(bench_driver PRIVATE simak_tasks)
# It only waits while it is timed, so optimising it would just lengthen the build.
target_compile_options(bench_driver PRIVATE -O0)
