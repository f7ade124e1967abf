# The program that scripts/fuzz drives. Only the fuzz preset links libFuzzer.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(fuzz ${sources})
target_link_libraries(fuzz PRIVATE simak_server simak_tasks simak_wire simdjson::simdjson)
if(NOT SIMAK_FUZZ)
  simak_unity(fuzz)
  target_compile_options(fuzz PRIVATE -O0)
  set_target_properties(fuzz PROPERTIES EXCLUDE_FROM_ALL $<CONFIG:Debug>)  # The sanitizers' tests need no server.
  return()
endif()

target_compile_definitions(fuzz PRIVATE SIMAK_LIBFUZZER)
target_compile_definitions(simak_base PRIVATE __SANITIZE_ADDRESS__)  # As GCC does.
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
# The branches of the targets and the kernels would teach the fuzzer nothing, and counting them is slow.
target_compile_options(fuzz PRIVATE -fno-sanitize=fuzzer-no-link)
get_directory_property(kernels DIRECTORY ${PROJECT_SOURCE_DIR} BUILDSYSTEM_TARGETS)
list(FILTER kernels INCLUDE REGEX ^simak_kernels_)
foreach(target IN LISTS kernels)
  target_compile_options(${target} PRIVATE -fno-sanitize=fuzzer-no-link,undefined)
endforeach()
target_compile_options(simak_kernels_kGeneric PRIVATE -fno-sanitize=all)  # A better set runs in its place.
