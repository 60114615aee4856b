# The extension module. `pip install` builds it as part of Tenon. Configured on
# its own it uses a finished build of Tenon, needs no LLVM and serves any Python;
# site/ in its build folder then holds an importable package.

cmake_minimum_required(VERSION 3.25)
project(TenonPython LANGUAGES CXX)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
# On Linux this target is only Python's headers, but CMake has it from 3.26.
if(NOT TARGET Python::SABIModule)
  add_library(Python::SABIModule ALIAS Python::Module)
endif()
find_package(nanobind CONFIG REQUIRED)

set(CMAKE_CXX_FLAGS_RELEASE "-O3 -DNDEBUG") # It is on the path of every call.
nanobind_add_module(_native STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS
  native/Library.cpp native/Module.cpp native/Tensor.cpp native/WarmCalls.cpp
  native/XlaCalls.cpp)
target_compile_features(_native PRIVATE cxx_std_20)
target_compile_options(_native PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
set_target_properties(_native PROPERTIES INSTALL_RPATH $ORIGIN/lib)

if(PROJECT_IS_TOP_LEVEL)
  set(Tenon_BINARY_DIR ${PROJECT_SOURCE_DIR}/../build CACHE PATH "Where Tenon was built")
  target_include_directories(_native PRIVATE ../include ../runtime)
  target_link_libraries(_native PRIVATE ${Tenon_BINARY_DIR}/lib/libtenon.so)
  set_target_properties(_native PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/site/tenon)

  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
    tenon/*.py tenon/*.pyi tenon/py.typed)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/site/${folder})
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${source}
      ${PROJECT_BINARY_DIR}/site/${source} SYMBOLIC)
  endforeach()
else()
  target_link_libraries(_native PRIVATE tenon)
  add_dependencies(_native tenon-run)
endif()

# The package's folder is also a prefix that holds the C library and tenon-run.
install(TARGETS _native DESTINATION tenon COMPONENT python)
install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY
  COMMAND \"${CMAKE_COMMAND}\" --install \"${Tenon_BINARY_DIR}\" --component runtime
  --strip --prefix \"\${CMAKE_INSTALL_PREFIX}/tenon\")" COMPONENT python)
