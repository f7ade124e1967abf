# The extension is built where Python has its headers and nanobind. A wheel cannot do without it.
if(SKBUILD)
  set(needed REQUIRED)
endif()
find_package(Python 3.10 QUIET ${needed} COMPONENTS Interpreter Development.Module)
if(Python_FOUND)
  find_package(nanobind CONFIG QUIET ${needed} HINTS ${Python_SITELIB}/nanobind/cmake)
endif()
if(NOT nanobind_FOUND)
  message(STATUS "No Python package: it needs Python's headers and nanobind")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS binding/*.cpp)
nanobind_add_module(simak_python NB_SUPPRESS_WARNINGS ${sources})
simak_unity(simak_python)
target_link_libraries(simak_python PRIVATE simak_tasks simak_wire)
# It exports nothing of the engine's, so that another library's inline functions cannot take the place of ours.
target_link_options(simak_python PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(simak_python PROPERTIES OUTPUT_NAME _core INSTALL_RPATH_USE_LINK_PATH ON)

# What a wheel holds.
set(component COMPONENT python EXCLUDE_FROM_ALL)
install(DIRECTORY simak DESTINATION . ${component} PATTERN __pycache__ EXCLUDE)
install(FILES _simak_command.py DESTINATION . ${component})
install(TARGETS simak_python DESTINATION simak ${component})
install(TARGETS simak DESTINATION simak/bin ${component})
simak_bundle(simak/lib "simak/bin/simak;simak/$<TARGET_FILE_NAME:simak_python>" ${component})
