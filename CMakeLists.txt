cmake_minimum_required(VERSION 4.4)
project(simak VERSION 0.1.0 LANGUAGES CXX)

option(SIMAK_TESTS "Build the tests and the benchmark's tools" ${PROJECT_IS_TOP_LEVEL})
option(SIMAK_FETCH_LIBRARIES "Install libraries.txt into the build folder, with py-rattler, as pip's build does" OFF)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "simak needs GCC 16 or newer, and ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}. "
                      "Name another in CXX.")
endif()
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)  # There are none, and scanning rules out unity builds.
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# The same objects go into the program, the shared library and the Python extension, and are inlined as a program's are.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fno-semantic-interposition>)
# Contraction would let the compiler round one row and many rows differently.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>
                    -ffp-contract=off -fno-math-errno)

# ./run fills this folder's prefix. A packager's own CMAKE_PREFIX_PATH comes first.
set(SIMAK_DEPS ${PROJECT_SOURCE_DIR}/.deps)
if(SIMAK_FETCH_LIBRARIES)
  set(SIMAK_DEPS ${PROJECT_BINARY_DIR}/deps)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  execute_process(COMMAND ${Python_EXECUTABLE} scripts/install_libraries.py ${SIMAK_DEPS}/prefix libraries.txt
                  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} COMMAND_ERROR_IS_FATAL ANY)
endif()
list(APPEND CMAKE_PREFIX_PATH ${SIMAK_DEPS}/prefix)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(hwy REQUIRED)
find_package(miniz REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PCRE2 CONFIG REQUIRED COMPONENTS 8BIT)
find_package(simdjson REQUIRED)
find_package(Threads REQUIRED)
find_package(utf8proc REQUIRED)
find_library(RHASH_LIBRARY rhash REQUIRED)
find_path(RHASH_INCLUDE_DIR rhash.h REQUIRED)
find_path(CURL_INCLUDE_DIR curl/curl.h REQUIRED)  # Headers only: a download loads the system's libcurl.
find_path(HTTPLIB_INCLUDE_DIR httplib.h REQUIRED)  # Its CMake package would bring OpenSSL and zstd.
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)  # Headers only.

include(cmake/unity.cmake)

# One target for each folder of src/. The order of these lines is the architecture: a folder includes only what it links.
function(simak_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/isa/|/backend/cuda/")
  if(NOT sources)
    add_library(simak_${name} INTERFACE)
    target_link_libraries(simak_${name} INTERFACE ${ARGN})
    return()
  endif()
  add_library(simak_${name} STATIC ${sources})
  target_include_directories(simak_${name} PUBLIC include src)
  target_link_libraries(simak_${name} PUBLIC ${ARGN})
  simak_unity(simak_${name})
endfunction()

simak_layer(base fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
simak_layer(ops simak_base)
simak_layer(hub simak_base ${RHASH_LIBRARY} ${CMAKE_DL_LIBS})
simak_layer(checkpoint simak_base miniz::miniz PCRE2::8BIT simdjson::simdjson)
simak_layer(text simak_base PCRE2::8BIT simdjson::simdjson utf8proc::utf8proc)
simak_layer(cache simak_base)
simak_layer(backend simak_ops)
simak_layer(nn simak_ops simak_checkpoint)
simak_layer(models simak_nn)
simak_layer(schema simak_base)
simak_layer(search simak_ops simak_schema)
simak_layer(engine simak_backend simak_cache simak_models simak_search)
simak_layer(viewer simak_base)
simak_layer(tasks simak_engine simak_hub simak_text simak_viewer)
target_include_directories(simak_hub SYSTEM PRIVATE ${CURL_INCLUDE_DIR} ${RHASH_INCLUDE_DIR})
target_include_directories(simak_checkpoint SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_compile_definitions(simak_checkpoint PRIVATE SIMAK_VERSION="${PROJECT_VERSION}" XXH_INLINE_ALL XXH_PREFETCH_DIST=2048
                           $<$<CONFIG:Debug>:XXH_NO_INLINE_HINTS=1>)  # -Og cannot follow them.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_source_files_properties(src/checkpoint/wide_checksum.cpp PROPERTIES COMPILE_OPTIONS -mavx2)
endif()
target_compile_definitions(simak_tasks PRIVATE SIMAK_VERSION="${PROJECT_VERSION}")
include(cmake/kernels.cmake)
include(cmake/cuda.cmake)
include(cmake/viewer.cmake)

add_subdirectory(wire)
add_subdirectory(server)
add_subdirectory(cli)
include(cmake/install.cmake)
add_subdirectory(python)
if(SIMAK_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
