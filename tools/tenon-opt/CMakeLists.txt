tenon_add_mlir_library(TenonToolDialects SOURCES Dialects.cpp
  LINK MLIRAffineDialect MLIRMemRefDialect MLIRUBDialect TenonCodegen)
target_include_directories(TenonToolDialects INTERFACE .)

add_executable(tenon-opt tenon-opt.cpp Upstream.cpp)
add_dependencies(tenon-opt TenonGenerated)
target_link_libraries(tenon-opt PRIVATE MLIRArithValueBoundsOpInterfaceImpl
  MLIRFuncInlinerExtension MLIRLinalgTransforms MLIROptLib
  MLIRTensorInferTypeOpInterfaceImpl MLIRTensorTilingInterfaceImpl
  MLIRTensorTransforms MLIRTransforms TenonToolDialects)

# A pass plugin takes its symbols from tenon-opt. The libraries that a rewrite
# is written with are therefore there in full, whatever Tenon itself calls.
set(own TenonDialect TenonPlan TenonTransforms)
foreach(library IN LISTS own)
  target_compile_options(${library} PRIVATE -fvisibility=default)
endforeach()
set(whole ${own} MLIRAnalysis MLIRArithDialect MLIRDialectUtils MLIRFuncDialect
  MLIRIR MLIRMathDialect MLIRPass MLIRRewrite MLIRSupport MLIRTensorDialect
  MLIRTransformUtils)
list(TRANSFORM whole REPLACE ".+" "$<TARGET_FILE:\\0>")
target_link_options(tenon-opt PRIVATE
  LINKER:--whole-archive ${whole} LINKER:--no-whole-archive
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(tenon-opt PROPERTIES
  ENABLE_EXPORTS ON
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
