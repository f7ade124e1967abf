find_package(GTest REQUIRED)

# tests/unit/LAYER/*.cpp becomes the program test_LAYER.
file(GLOB layers CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/unit unit/*)
foreach(layer IN LISTS layers)
  file(GLOB sources CONFIGURE_DEPENDS unit/${layer}/*.cpp)
  if(sources)
    add_executable(test_${layer} ${sources})
    target_link_libraries(test_${layer} PRIVATE simak_${layer} GTest::gmock GTest::gtest_main)
    target_include_directories(test_${layer} PRIVATE .)
    target_compile_definitions(test_${layer} PRIVATE SIMAK_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
    # Tests are many lines that run once: optimising them would double the build's time.
    target_compile_options(test_${layer} PRIVATE -O0)
    add_test(NAME ${layer} COMMAND test_${layer})
  endif()
endforeach()

# The program that e2e/test_chat_template.py drives.
add_executable(render_chat tools/render_chat.cpp)
target_link_libraries(render_chat PRIVATE simak_text)
target_compile_options(render_chat PRIVATE -O0)

# The program that e2e/test_tokenize.py drives, for what `simak tokenize` does not show.
add_executable(run_tokenizer tools/run_tokenizer.cpp)
target_link_libraries(run_tokenizer PRIVATE simak_text)
target_compile_options(run_tokenizer PRIVATE -O0)

get_directory_property(kernels DIRECTORY ${PROJECT_SOURCE_DIR} BUILDSYSTEM_TARGETS)
list(FILTER kernels INCLUDE REGEX ^simak_kernels_)
list(TRANSFORM kernels REPLACE .+ $<TARGET_OBJECTS:\\0>)
add_test(NAME kernel_symbols
         COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} "-DOBJECTS=${kernels}" -P ${CMAKE_CURRENT_SOURCE_DIR}/support/kernel_symbols.cmake)

# The AMX kernels over a model of the tile instructions, so that they are tested on processors without them.
if(TARGET simak_kernels_kAvx2)
  simak_kernels(test_backend kAmxModel amx_model -march=haswell -maes -I${CMAKE_CURRENT_SOURCE_DIR}
                -DSIMAK_TILE_INSTRUCTIONS="support/tile_model.h")
endif()

add_subdirectory(fuzz)

if(TARGET simak_cuda_host AND SIMAK_CUDA_TESTS)
  add_subdirectory(cuda)
endif()
