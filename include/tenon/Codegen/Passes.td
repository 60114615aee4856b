//===- Passes.td - From kernels to binaries ----------------*- tablegen -*-===//

#ifndef TENON_CODEGEN_PASSES_TD
#define TENON_CODEGEN_PASSES_TD

include "mlir/Pass/PassBase.td"

def FormKernelsPass : Pass<"tenon-form-kernels", "::mlir::func::FuncOp"> {
  let summary = "Moves the ops of a specialised function into kernels";
  let description = [{
    Each contraction or reduction gets a `tenon.kernel`, with the elementwise
    ops and views that feed it and as many as possible of those that follow it.
    Results that are left over get one kernel for each shape.
  }];
  let dependentDialects = ["::tenon::TenonDialect"];
}

class Tenon_TargetPass<string name, string anchor, list<Option> own = []>
    : Pass<name, anchor> {
  let options = [
    Option<"targetName", "target", "std::string", [{"sm_90"}],
           "A chip, or sim:CHIP for the simulator">
  ] # own;
}

def SettleSoftmaxPass
    : Tenon_TargetPass<"tenon-settle-softmax", "::mlir::func::FuncOp"> {
  let summary = "Decides whether each softmax_matmul runs in one pass";
  let description = [{
    If the attention kernel suits the launch, the op loses its `else`. If not,
    that replaces it, and a remark says why.
  }];
}

def MergeKernelsPass
    : Tenon_TargetPass<"tenon-merge-kernels", "::mlir::func::FuncOp"> {
  let summary = "Joins kernels that share an iteration space, where that pays";
  let description = [{
    A kernel joins the one that produces its last operand, or else the previous
    one that reads the same tensor. Reductions then run side by side, like the
    products of a SwiGLU, or chained, like those of a softmax. Then a reduction
    of a few rows, like a norm's, joins the product that needs it. A remark says
    why a kernel stays apart from its producer.
  }];
}

def PlaceUpdatesPass : Pass<"tenon-place-updates", "::mlir::func::FuncOp"> {
  let summary = "Orders kernels so that results can overwrite other values";
  let description = [{
    A `tenon.put` writes over its destination, and a result that is declared in
    place over its argument. The kernels that read the old value move before
    that. Where they cannot, or the value is not the kernel's to overwrite, a
    kernel copies it, and a remark says so.
  }];
}

def SchedulePass : Tenon_TargetPass<"tenon-schedule", "::mlir::func::FuncOp", [
  Option<"forced", "force", "std::string", "",
         "A schedule for every kernel that has none">
]> {
  let summary = "Chooses a schedule for each kernel";
  let description = [{
    A schedule that a kernel already has is checked and kept.
  }];
}

def WidenKernelsPass
    : Tenon_TargetPass<"tenon-widen-kernels", "::mlir::func::FuncOp"> {
  let summary = "Widens a scheduled kernel's ranges to powers of two";
  let description = [{
    It applies to long parallel axes, and in tiles to reduced ones, unless the
    time model sees a difference or indices would need 64 bits. Neighbouring
    classes of launches then have equal kernels, which the runtime emits once.
  }];
}

def OverlapKernelsPass
    : Tenon_TargetPass<"tenon-overlap-kernels", "::mlir::func::FuncOp", [
  Option<"earlyLoads", "early-loads", "::tenon::EarlyLoads",
         "::tenon::EarlyLoads::Proven", "Which loads may precede the wait",
         [{::llvm::cl::values(
           clEnumValN(::tenon::EarlyLoads::Proven, "proven", "The safe ones"),
           clEnumValN(::tenon::EarlyLoads::None, "none", "None"),
           clEnumValN(::tenon::EarlyLoads::Unproven, "unproven",
                      "All, to test the simulator"))}]>
]> {
  let summary = "Finds what each kernel may do while earlier ones still run";
  let description = [{
    A kernel is marked with the operands that are `settled`, which it may load
    before it waits for its predecessor.
  }];
}

def EmitPass : Tenon_TargetPass<"tenon-emit", "::mlir::ModuleOp", [
  Option<"wideIndex", "wide-index", "bool", "false",
         "Index with 64 bits even where 32 suffice">
]> {
  let summary = "Generates a gpu.module for each scheduled kernel";
  let description = [{
    Each `tenon.kernel` becomes a `tenon.launch` of its `gpu.func`.
  }];
  let dependentDialects = [
    "::mlir::LLVM::LLVMDialect", "::mlir::arith::ArithDialect",
    "::mlir::gpu::GPUDialect", "::mlir::scf::SCFDialect",
    "::mlir::vector::VectorDialect"
  ];
}

def LowerPass : Tenon_TargetPass<"tenon-lower", "::mlir::gpu::GPUModuleOp"> {
  let summary = "Lowers a kernel to the LLVM dialect and the target's own";
  let dependentDialects = [
    "::mlir::LLVM::LLVMDialect", "::mlir::NVVM::NVVMDialect",
    "::mlir::arith::ArithDialect", "::mlir::cf::ControlFlowDialect",
    "::mlir::func::FuncDialect"
  ];
}

def SerializePass
    : Tenon_TargetPass<"tenon-serialize", "::mlir::gpu::GPUModuleOp"> {
  let summary = "Compiles a lowered kernel to what its driver loads";
  let description = [{
    The module's contents are replaced by the attribute `tenon.binary`.
  }];
}

#endif // TENON_CODEGEN_PASSES_TD
