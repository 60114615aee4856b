//===- Pointers.td - The addresses that device ops take ----*- tablegen -*-===//

#ifndef TENON_POINTERS_TD
#define TENON_POINTERS_TD

include "mlir/Dialect/LLVMIR/LLVMOpBase.td"
include "tenon/Dialect/Dialect.td"

// Space 0 has tensor maps, 1 tensors, 3 a block's shared memory, and 7 that of
// its cluster.
class Tenon_Pointer<int space> : LLVM_PointerInAddressSpace<space> {
  let builderCall = "getPointerType($_builder.getContext(), " # space # ")";
}

#endif // TENON_POINTERS_TD
