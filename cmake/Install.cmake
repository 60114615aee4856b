# What `cmake --install` gives, in two components:
#
#   runtime   libtenon.so, tenon.h and tenon-run, which need no LLVM
#   mlir      the dialect, the tensor-level passes and their tools, for MLIR 22

include(CMakePackageConfigHelpers)
set(package lib/cmake/Tenon)

# Users see tenon.h, but not the headers beside the library's sources.
set_target_properties(tenon PROPERTIES INTERFACE_INCLUDE_DIRECTORIES
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/runtime>)
install(TARGETS tenon tenon-run EXPORT Runtime
  RUNTIME DESTINATION bin COMPONENT runtime
  LIBRARY DESTINATION lib COMPONENT runtime
  INCLUDES DESTINATION include)
install(FILES include/tenon/tenon.h DESTINATION include/tenon COMPONENT runtime)
install(EXPORT Runtime NAMESPACE Tenon:: DESTINATION ${package} COMPONENT runtime)

set(configured ${PROJECT_BINARY_DIR}/configured)
configure_file(cmake/tenon.pc.in ${configured}/lib/pkgconfig/tenon.pc @ONLY)
configure_file(cmake/TenonConfig.cmake.in ${configured}/${package}/TenonConfig.cmake @ONLY)
write_basic_package_version_file(${configured}/${package}/TenonConfigVersion.cmake
  COMPATIBILITY AnyNewerVersion)
install(DIRECTORY ${configured}/lib DESTINATION . COMPONENT runtime)

# A user's MLIR may link the shared libLLVM, beside which LLVMSupport's archive
# would be a second copy. MLIRSupport brings whichever is right.
tenon_edit_link_libraries(TenonPlan TRANSFORM REPLACE "^LLVMSupport$"
  "$<BUILD_INTERFACE:LLVMSupport>$<INSTALL_INTERFACE:MLIRSupport>")

# A plugin links nothing: tenon-opt provides the symbols.
add_library(TenonPlugin INTERFACE)
foreach(name Dialect Plan Plugin Transforms)
  set_target_properties(Tenon${name} PROPERTIES EXPORT_NAME ${name})
  target_compile_features(Tenon${name} INTERFACE cxx_std_20)
  list(APPEND libraries Tenon${name})
endforeach()
install(TARGETS ${libraries} tenon-lsp-server tenon-opt EXPORT MLIR
  RUNTIME DESTINATION bin COMPONENT mlir
  ARCHIVE DESTINATION lib COMPONENT mlir
  INCLUDES DESTINATION include)
install(EXPORT MLIR NAMESPACE Tenon:: DESTINATION ${package} COMPONENT mlir)
foreach(root ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
  install(DIRECTORY ${root}/include/tenon/Dialect ${root}/include/tenon/Transforms
    DESTINATION include/tenon COMPONENT mlir
    FILES_MATCHING REGEX "\\.(h|h\\.inc|td)$")
endforeach()
install(DIRECTORY include/tenon/Plan DESTINATION include/tenon COMPONENT mlir)
