# Stands in for the project in scripts/wheel: it compiles nothing, and installs what the build folder SIMAK_BUILD has.
cmake_minimum_required(VERSION 4.4)
project(simak_prebuilt NONE)
install(SCRIPT ${SIMAK_BUILD}/cmake_install.cmake ALL_COMPONENTS)
