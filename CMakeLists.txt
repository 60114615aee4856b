cmake_minimum_required(VERSION 3.25)
set(CMAKE_TOOLCHAIN_FILE ${CMAKE_CURRENT_SOURCE_DIR}/cmake/Toolchain.cmake
  CACHE FILEPATH "What chooses MLIR, the compilers and their flags")
project(Tenon VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(StaticMLIR)
include(AddTenon)

add_subdirectory(include/tenon)
add_subdirectory(lib)
add_subdirectory(runtime)
add_subdirectory(tools/clang-tidy)
add_subdirectory(tools/tenon-lsp-server)
add_subdirectory(tools/tenon-opt)
add_subdirectory(tools/tenon-run)
add_subdirectory(benchmarks/launch)
add_subdirectory(test)

include(Portable)
include(Install)

# Only a wheel needs Python; ./dev builds the extension in a tree of its own.
if(SKBUILD)
  add_subdirectory(python)
endif()
