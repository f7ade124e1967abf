# What `cmake --install` gives: the program, the shared library, its headers and its CMake package.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

if(NOT Python_EXECUTABLE AND EXISTS ${SIMAK_DEPS}/venv/bin/python)
  set(Python_EXECUTABLE ${SIMAK_DEPS}/venv/bin/python)
endif()

# Copies into `folder` those libraries of SIMAK_DEPS that the installed `files` need. Further arguments go to install().
function(simak_bundle folder files)
  if(NOT EXISTS ${SIMAK_DEPS}/prefix)
    return()
  endif()
  find_package(Python QUIET REQUIRED COMPONENTS Interpreter)
  install(CODE "
    set(ENV{PATH} \"${SIMAK_DEPS}/venv/bin:\$ENV{PATH}\")
    set(files \"${files}\")
    execute_process(COMMAND \"${Python_EXECUTABLE}\" \"${PROJECT_SOURCE_DIR}/scripts/bundle_libraries.py\"
                            \"${SIMAK_DEPS}/prefix\" \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}\" \"${folder}\" \${files}
                    COMMAND_ERROR_IS_FATAL ANY)" ${ARGN})
endfunction()

# These two layers define the public API. The rest comes in as they need it.
add_library(simak_shared SHARED $<TARGET_OBJECTS:simak_tasks> $<TARGET_OBJECTS:simak_viewer>)
add_library(simak::simak ALIAS simak_shared)
target_link_libraries(simak_shared PRIVATE simak_tasks)
target_include_directories(simak_shared INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(simak_shared INTERFACE cxx_std_23)
# It exports simak's names alone: a program may have another version of fmt or nlohmann_json.
file(CONFIGURE OUTPUT exports.map CONTENT [[{ global: extern "C++" { simak::*; }; local: *; };]])
target_link_options(simak_shared PRIVATE LINKER:--version-script=${PROJECT_BINARY_DIR}/exports.map LINKER:--no-undefined)
set_target_properties(simak_shared PROPERTIES OUTPUT_NAME simak EXPORT_NAME simak VERSION ${PROJECT_VERSION}
                                              SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
# A run path that is to be changed on installing gets an empty entry, which would load libraries from the current folder.
set_target_properties(simak simak_shared PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
if(EXISTS ${SIMAK_DEPS}/prefix)
  set_target_properties(simak simak_shared PROPERTIES INSTALL_RPATH ${SIMAK_DEPS}/prefix/lib)  # Bundling removes it.
endif()

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/simak)
write_basic_package_version_file(simak-config-version.cmake COMPATIBILITY SameMinorVersion)
install(TARGETS simak)
install(TARGETS simak_shared EXPORT simak)
install(DIRECTORY include/simak TYPE INCLUDE)
install(EXPORT simak NAMESPACE simak:: FILE simak-config.cmake DESTINATION ${package})
install(FILES ${PROJECT_BINARY_DIR}/simak-config-version.cmake DESTINATION ${package})
install(FILES LICENSE TYPE DOC)
simak_bundle(${CMAKE_INSTALL_LIBDIR}/simak
             "${CMAKE_INSTALL_BINDIR}/simak;${CMAKE_INSTALL_LIBDIR}/$<TARGET_FILE_NAME:simak_shared>")
