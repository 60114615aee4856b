# The default toolchain: the clang and lld that come with MLIR. MLIR_DIR, as a
# variable or in the environment, says where that is.

set(tenon_default_mlir /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT "$ENV{MLIR_DIR}" STREQUAL "")
  set(tenon_default_mlir $ENV{MLIR_DIR})
endif()
set(MLIR_DIR ${tenon_default_mlir} CACHE PATH "The lib/cmake/mlir folder of an MLIR 22")
if(NOT EXISTS ${MLIR_DIR}/MLIRConfig.cmake)
  message(FATAL_ERROR
    "There is no MLIR in ${MLIR_DIR}. Install MLIR 22 as docs/install.md describes, "
    "and set MLIR_DIR to its lib/cmake/mlir folder.")
endif()
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES MLIR_DIR)

find_program(CMAKE_C_COMPILER clang HINTS ${MLIR_DIR}/../../../bin REQUIRED)
find_program(CMAKE_CXX_COMPILER clang++ HINTS ${MLIR_DIR}/../../../bin REQUIRED)
foreach(kind EXE MODULE SHARED)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT -fuse-ld=lld)
endforeach()

set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build")
# A JIT's time goes into LLVM, which is already optimised; -O1 builds faster.
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG" CACHE STRING "Flags of a release build")
