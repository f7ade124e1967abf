add_subdirectory(page)

file(GLOB sources CONFIGURE_DEPENDS *.cpp http/*.cpp routes/*.cpp)
add_library(simak_server STATIC ${sources})
simak_unity(simak_server)
target_link_libraries(simak_server PRIVATE simak_page simak_tasks simak_wire simdjson::simdjson Threads::Threads)
target_include_directories(simak_server SYSTEM PRIVATE ${HTTPLIB_INCLUDE_DIR})
# Optimising all of httplib takes long, and it reads only a few headers for each request.
set_source_files_properties(http/listener.cpp PROPERTIES COMPILE_OPTIONS -Og)
