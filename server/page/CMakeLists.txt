# Compiles the page into one document. Its scripts share a scope with the attention viewer's, and come after them.
simak_read_assets(style *.css page.css)
simak_read_assets(script *.js api.js results.js tasks.js page.js)
configure_file(page.html page.html @ONLY)
file(READ ${CMAKE_CURRENT_BINARY_DIR}/page.html document)
file(CONFIGURE OUTPUT page.cpp @ONLY CONTENT [[
#include "page/page.h"
std::string simak::server::page() { return R"asset(@document@)asset"; }
]])
add_library(simak_page STATIC ${CMAKE_CURRENT_BINARY_DIR}/page.cpp)
target_include_directories(simak_page PUBLIC ..)
