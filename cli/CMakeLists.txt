file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(simak ${sources})
simak_unity(simak)
target_include_directories(simak PRIVATE . ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(simak PRIVATE simak_server simak_tasks simak_wire CLI11::CLI11 fmt::fmt ${CMAKE_DL_LIBS})
find_path(EDIT_INCLUDE_DIR histedit.h REQUIRED)  # Headers only: chat loads the library.
target_include_directories(simak SYSTEM PRIVATE ${EDIT_INCLUDE_DIR})
# Arguments are parsed once, and optimising CLI11 takes the compiler longer than any other file.
set_source_files_properties(arguments.cpp PROPERTIES COMPILE_OPTIONS -O0)
