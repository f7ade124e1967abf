# Compiles the viewer's style sheets and scripts into the library, so that the program needs no files beside it.

# Joins the viewer's files that match `pattern`, and then any files that are named after it.
function(simak_read_assets variable pattern)
  file(GLOB files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/viewer/assets/${pattern})
  list(TRANSFORM ARGN PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/ OUTPUT_VARIABLE more)
  list(APPEND files ${more})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  set(all "")
  foreach(file IN LISTS files)
    file(READ ${file} text)
    string(APPEND all "${text}")
  endforeach()
  set(${variable} "${all}" PARENT_SCOPE)
endfunction()

simak_read_assets(style *.css)
simak_read_assets(script *.js)
file(CONFIGURE OUTPUT viewer_assets.cpp @ONLY CONTENT [[
#include "viewer/assets.h"
const std::string_view simak::viewer::kStyle = R"asset(@style@)asset";
const std::string_view simak::viewer::kScript = R"asset(@script@)asset";
]])
target_sources(simak_viewer PRIVATE ${PROJECT_BINARY_DIR}/viewer_assets.cpp)
