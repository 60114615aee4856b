//===- Passes.td - Tensor-level passes --------------------*- tablegen -*-===//

#ifndef TENON_TRANSFORMS_PASSES_TD
#define TENON_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def ImportLinalgPass : Pass<"tenon-import-linalg", "::mlir::func::FuncOp"> {
  let summary = "Convert linalg on tensors to the ops of a program";
  let description = [{
    Converts each structured op that is elementwise, a reduction or a
    contraction, with `outs` as its initial value, and refuses any other.
    `tensor.empty` becomes zeros, and the arithmetic behind sizes and
    `cf.assert` becomes index arithmetic. docs/linalg.md has the details.
  }];
  let dependentDialects = [
    "::mlir::cf::ControlFlowDialect", "::tenon::TenonDialect"
  ];
}

def PreparePass : Pass<"tenon-prepare", "::mlir::ModuleOp"> {
  let summary = "Check that a module is a program, and drop its flags";
  let description = [{
    A program is one function of supported ops and types, whose sizes follow
    from its launch and do not contradict each other. Fast-math, overflow and
    `exact` flags are dropped, and so are attributes named `tenon.*`.
    `math.sincos` becomes `math.sin` and `math.cos`.
  }];
}

def SpecializePass : Pass<"tenon-specialize", "::mlir::func::FuncOp"> {
  let summary = "Write the class of a launch into a prepared program";
  let description = [{
    Afterwards an axis is static exactly if the class fixes its size, and each
    tensor argument and result has a `tenon.layout`. An argument's axes of
    stride 0 have become a `tenon.broadcast`. Each index that follows from the
    launch is a constant or a `tenon.size`, and no `tensor.cast`,
    `cf.assert` or unused op is left.

    The options have an entry for each input or result. That of a tensor is
    `SIZES[:STRIDES][@ADDRESS]`, that of an index its value, and `_` stands for
    the sizes in the type, or for any other scalar. By default, tensors are
    dense and 16-byte aligned.

    ```
    --tenon-specialize=inputs=1x4096,4096x4096:1x4096@2,_,3
    ```
  }];
  let options = [
    Option<"entry", "entry", "std::string", "",
           "The one function to specialise; by default, each">,
    ListOption<"inputs", "inputs", "std::string", "The launch's inputs">,
    ListOption<"outputs", "outputs", "std::string", "The launch's outputs">
  ];
  let dependentDialects = ["::tenon::TenonDialect"];
}

class Tenon_Rewrite<string flag> : Pass<flag, "::mlir::func::FuncOp"> {
  let dependentDialects = ["::tenon::TenonDialect"];
}

def DropUnitBatchPass : Tenon_Rewrite<"tenon-drop-unit-batch"> {
  let summary = "Turn batched products that need no batch into matmul";
  let description = [{
    A `batch_matmul` with batch 1 becomes a `matmul`. So does one whose right
    operand is broadcast along the batch, if the strides of the left operand
    let its batch and rows merge.
  }];
}

def MatmulToMatvecPass : Tenon_Rewrite<"tenon-matmul-to-matvec"> {
  let summary = "Turn products with a size of 1 into simpler ones";
  let description = [{
    A `matmul` with N = 1 becomes a `matvec`, with M = 1 a `vecmat`, with both a
    `dot`. Any contraction with K = 1 becomes a broadcast multiply at
    accumulator width, added to +0.
  }];
}

def AnyToOrReducePass : Tenon_Rewrite<"tenon-any-to-or-reduce"> {
  let summary = "Turn any and all into bitwise reductions";
  let description = [{
    `any` becomes `reduce or`, and `all` becomes `reduce and`. A sum of booleans
    that is only compared with 0, and that cannot wrap, counts as `any`.
  }];
}

def ShiftsToUnpackPass : Tenon_Rewrite<"tenon-shifts-to-unpack"> {
  let summary = "Turn shifts and masks of packed words into unpack";
  let description = [{
    Fields of 2, 4 or 8 bits become `tenon.unpack` and views, if constant shifts
    and masks take them from a broadcast word, or if they are concatenated or
    interleaved. A gather that only reorders such fields becomes views too, and
    integer arithmetic that only extends a field becomes one extension.
  }];
}

def GatherToGroupedPass : Tenon_Rewrite<"tenon-gather-to-grouped"> {
  let summary = "Let rows that chose the same matrix share one read of it";
  let description = [{
    A `batch_matmul` of single rows, whose matrices are gathered and perhaps
    decoded, becomes a `grouped_matmul` of the rows in the order of their ids.
    That is done if uniform ids would repeat an eighth of the reads, and enough
    bytes to pay for the kernels that sort.
  }];
  let options = [
    Option<"minBytes", "min-bytes", "int64_t", "24 << 20",
           "The bytes that it must expect to save">
  ];
}

def ExpandOpsPass : Tenon_Rewrite<"tenon-expand-ops"> {
  let summary = "Write top_k and grouped_matmul with simpler ops";
  let description = [{
    `top_k` and `arg_top_k` become a chain of maxima. `grouped_matmul` becomes a
    `batch_matmul` of gathered tiles, and the sums that place those. Elementwise
    ops between two such products move into the tiles. With a sum for each group,
    it becomes a `batch_matmul` of factors that are masked to the group's rows.
  }];
}

def KeepAccumulatorPrecisionPass
    : Tenon_Rewrite<"tenon-keep-accumulator-precision"> {
  let summary = "Round an f16 or bf16 accumulator once, after its epilogue";
  let description = [{
    The narrow result of a contraction, sum or product stays at accumulator
    width through the `extf`, views and floating-point arithmetic that follow.
    The chain ends at a value that, itself or through a view, reaches any other
    op; all users of that value see it rounded.
  }];
}

def OnlineSoftmaxPass : Tenon_Rewrite<"tenon-online-softmax"> {
  let summary = "Let a product, a softmax and a product be one pass";
  let description = [{
    The softmax and the second product become a `tenon.softmax_matmul`, if
    nothing else needs what lies between the products. The division may come
    before the product or after it. Scores that a `select` or a sum makes
    negative infinity become the op's mask. The old ops stay as its `else`.
  }];
}

def AllowTF32Pass : Pass<"tenon-allow-tf32", "::mlir::func::FuncOp"> {
  let summary = "Let contractions that sum in f32 round their factors to TF32";
  let description = [{
    Marks the function with `tenon.allow_tf32`. Each kernel may then use the
    factors as they are, or rounded to 11 significant bits.
  }];
}

def BatchInvariantPass : Pass<"tenon-batch-invariant", "::mlir::func::FuncOp"> {
  let summary = "Ask for the same bits at any batch size";
  let description = [{
    Marks the function with `tenon.batch_invariant`. Each sum of floats then has
    one order, whatever else the launch holds, and whichever kernel runs it.
  }];
}

def SimplifyPass : Tenon_Rewrite<"tenon-simplify"> {
  let summary = "Run the rewrites that preserve values to a fixed point";
  let description = [{
    Runs `tenon-drop-unit-batch`, `tenon-matmul-to-matvec` and
    `tenon-any-to-or-reduce`. Like each of them, it also erases dead ops and
    views that change nothing, and folds no arithmetic.
  }];
}

#endif // TENON_TRANSFORMS_PASSES_TD
