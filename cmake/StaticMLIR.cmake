# Finds MLIR 22 and makes its targets link LLVM's static archives.
#
# Distributions build MLIR's archives against the shared libLLVM. libtenon.so
# must carry a private copy, to run on hosts without LLVM and beside other LLVMs.

find_package(MLIR REQUIRED CONFIG)
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "Tenon needs MLIR 22, but ${MLIR_DIR} holds ${LLVM_VERSION}")
endif()

list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

llvm_map_components_to_libnames(components
  amdgpuasmparser amdgpucodegen amdgpudesc amdgpuinfo
  nvptxcodegen nvptxdesc nvptxinfo nativecodegen
  frontendopenmp irreader linker orcjit passes)
add_library(TenonLLVM INTERFACE)
target_link_libraries(TenonLLVM INTERFACE ${components})

# Applies a list() operation to the libraries that `target` links.
function(tenon_edit_link_libraries target operation)
  get_target_property(libraries ${target} INTERFACE_LINK_LIBRARIES)
  if(libraries)
    list(${operation} libraries ${ARGN})
    set_target_properties(${target} PROPERTIES INTERFACE_LINK_LIBRARIES "${libraries}")
  endif()
endfunction()

foreach(library IN LISTS MLIR_EXPORTED_TARGETS)
  tenon_edit_link_libraries(${library} TRANSFORM REPLACE "^LLVM$" TenonLLVM)
endforeach()
# Only the static analyser calls Z3.
tenon_edit_link_libraries(LLVMSupport FILTER EXCLUDE REGEX "libz3")
# Not every host has zstd.
if(TARGET zstd::libzstd_static)
  tenon_edit_link_libraries(LLVMSupport TRANSFORM REPLACE libzstd_shared libzstd_static)
endif()
