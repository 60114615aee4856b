foreach(layer Dialect Transforms Codegen)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${layer})
endforeach()

set(LLVM_TARGET_DEFINITIONS Dialect/Dialect.td)
mlir_tablegen(Dialect/Dialect.h.inc -gen-dialect-decls -dialect=tenon)
mlir_tablegen(Dialect/Dialect.cpp.inc -gen-dialect-defs -dialect=tenon)

set(LLVM_TARGET_DEFINITIONS Dialect/Ops.td)
mlir_tablegen(Dialect/Ops.h.inc -gen-op-decls)
mlir_tablegen(Dialect/Ops.cpp.inc -gen-op-defs)
mlir_tablegen(Dialect/Enums.h.inc -gen-enum-decls)
mlir_tablegen(Dialect/Enums.cpp.inc -gen-enum-defs)
mlir_tablegen(Dialect/Interfaces.h.inc -gen-op-interface-decls)
mlir_tablegen(Dialect/Interfaces.cpp.inc -gen-op-interface-defs)

set(LLVM_TARGET_DEFINITIONS Dialect/KernelAttrs.td)
mlir_tablegen(Dialect/KernelAttrs.h.inc -gen-attrdef-decls -attrdefs-dialect=tenon)
mlir_tablegen(Dialect/KernelAttrs.cpp.inc -gen-attrdef-defs -attrdefs-dialect=tenon)
mlir_tablegen(Dialect/KernelEnums.h.inc -gen-enum-decls)
mlir_tablegen(Dialect/KernelEnums.cpp.inc -gen-enum-defs)

set(LLVM_TARGET_DEFINITIONS Dialect/KernelOps.td)
mlir_tablegen(Dialect/KernelOps.h.inc -gen-op-decls)
mlir_tablegen(Dialect/KernelOps.cpp.inc -gen-op-defs)

set(LLVM_TARGET_DEFINITIONS Dialect/PipelineOps.td)
mlir_tablegen(Dialect/PipelineOps.h.inc -gen-op-decls)
mlir_tablegen(Dialect/PipelineOps.cpp.inc -gen-op-defs)

set(LLVM_TARGET_DEFINITIONS Transforms/Passes.td)
mlir_tablegen(Transforms/Passes.h.inc -gen-pass-decls -name Transforms)

set(LLVM_TARGET_DEFINITIONS Codegen/Passes.td)
mlir_tablegen(Codegen/Passes.h.inc -gen-pass-decls -name Codegen)

add_public_tablegen_target(TenonGenerated)
