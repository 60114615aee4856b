//===- Ops.td - The ops that programs are written with -----*- tablegen -*-===//
//
// Wherever two sizes must be equal, a `?` passes the verifier and is checked
// at launch. docs/numerics.md says how they round.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_OPS_TD
#define TENON_OPS_TD

include "mlir/IR/EnumAttr.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "tenon/Dialect/Dialect.td"

def Tenon_Tensor : Type<
    And<[AnyRankedTensor.predicate,
         CPred<"::tenon::isSupportedTensorType($_self)">]>,
    "a ranked tensor of i1, i8, i16, i32, i64, an 8-bit float, f16, bf16, f32 "
    "or f64 without an encoding", "::mlir::RankedTensorType">;

def Tenon_ViewableTensor : Type<
    And<[AnyRankedTensor.predicate,
         CPred<"::tenon::isViewableTensorType($_self)">]>,
    "a ranked tensor of i1, i2, i4, i8, i16, i32, i64, f4E2M1FN, an 8-bit "
    "float, f16, bf16, f32 or f64 without an encoding",
    "::mlir::RankedTensorType">;

class Tenon_TensorOp<string mnemonic, list<Trait> traits = []>
    : Tenon_Op<mnemonic, !listconcat([Pure], traits)> {
  let results = (outs Tenon_Tensor:$result);
  let hasVerifier = 1;

  // How the assembly format of each of these ops ends.
  string signature = " attr-dict `:` functional-type(operands, results)";
}

//===----------------------------------------------------------------------===//
// Contractions
//===----------------------------------------------------------------------===//

def Tenon_ContractionOpInterface : OpInterface<"ContractionOpInterface"> {
  let cppNamespace = "::tenon";
  let description = "A sum of products of two operands along one axis.";
  let methods = [
    InterfaceMethod<"The left operand.",
                    "::mlir::TypedValue<::mlir::RankedTensorType>", "getLhs">,
    InterfaceMethod<"The right operand.",
                    "::mlir::TypedValue<::mlir::RankedTensorType>", "getRhs">,
    InterfaceMethod<"The letter of each axis of the operands and the result.",
                    "::tenon::ContractionAxes", "getAxes">
  ];
}

class Tenon_ContractionOp<string mnemonic, string lhsAxes, string rhsAxes,
                          string resultAxes>
    : Tenon_TensorOp<mnemonic, [Tenon_ContractionOpInterface]> {
  let arguments = (ins Tenon_Tensor:$lhs, Tenon_Tensor:$rhs);
  let assemblyFormat = "$lhs `,` $rhs" # signature;
  let extraClassDeclaration = "static ContractionAxes getAxes() { return {\"" #
      lhsAxes # "\", \"" # rhsAxes # "\", \"" # resultAxes # "\"}; }";
  let extraClassDefinition = [{
    ::llvm::LogicalResult $cppClass::verify() {
      return verifyContraction(*this);
    }
  }];

  string constraints = [{
    Axes with one letter have one size. The three element types are all float
    or all integer, and the result's is not i1.
  }];
}

def Tenon_BatchMatmulOp
    : Tenon_ContractionOp<"batch_matmul", "bmk", "bkn", "bmn"> {
  let summary = "a batch of matrix products";
  let description = [{
    `result[b, m, n]` is the sum over `k` of `lhs[b, m, k] * rhs[b, k, n]`.
  }] # constraints # [{
    ```mlir
    %c = tenon.batch_matmul %a, %b
        : (tensor<?x?x?xf32>, tensor<?x?x?xf32>) -> tensor<?x?x?xf32>
    ```
  }];
}

def Tenon_MatmulOp : Tenon_ContractionOp<"matmul", "mk", "kn", "mn"> {
  let summary = "a matrix times a matrix";
  let description = [{
    `result[m, n]` is the sum over `k` of `lhs[m, k] * rhs[k, n]`.
  }] # constraints # [{
    ```mlir
    %c = tenon.matmul %a, %b
        : (tensor<8x64xbf16>, tensor<64x32xbf16>) -> tensor<8x32xf32>
    ```
  }];
}

def Tenon_MatvecOp : Tenon_ContractionOp<"matvec", "mk", "k", "m"> {
  let summary = "a matrix times a vector";
  let description = [{
    `result[m]` is the sum over `k` of `lhs[m, k] * rhs[k]`.
  }] # constraints # [{
    ```mlir
    %y = tenon.matvec %a, %x
        : (tensor<8x64xf32>, tensor<64xf32>) -> tensor<8xf32>
    ```
  }];
}

def Tenon_VecmatOp : Tenon_ContractionOp<"vecmat", "k", "kn", "n"> {
  let summary = "a vector times a matrix";
  let description = [{
    `result[n]` is the sum over `k` of `lhs[k] * rhs[k, n]`.
  }] # constraints # [{
    ```mlir
    %y = tenon.vecmat %x, %b
        : (tensor<64xf32>, tensor<64x32xf32>) -> tensor<32xf32>
    ```
  }];
}

def Tenon_DotOp : Tenon_ContractionOp<"dot", "k", "k", ""> {
  let summary = "the inner product of two vectors";
  let description = [{
    The result is the sum over `k` of `lhs[k] * rhs[k]`.
  }] # constraints # [{
    ```mlir
    %s = tenon.dot %x, %y : (tensor<64xf32>, tensor<64xf32>) -> tensor<f32>
    ```
  }];
}

def Tenon_GroupedMatmulOp : Tenon_TensorOp<"grouped_matmul"> {
  let summary = "groups of rows, each times a matrix of its own";
  let description = [{
    Group `g` is the rows from `ends[g - 1]`, or 0, up to `ends[g]`. For its
    rows, `result[m, n]` is the sum over `k` of `lhs[m, k] * rhs[g, k, n]`. Rows
    past the last end give zeros.

    If `rhs` is one matrix, the groups are of its rows, and each has a result:
    `result[g, m, n]` is the sum of `lhs[m, k] * rhs[k, n]` over the `k` of group
    `g`. That is the gradient of the first form's `rhs`.

    Axes with one letter have one size, and there is at least one group. The
    ends are i32 or i64. One that is below the previous, or past the rows, is an
    error. The other element types are as for `matmul`.

    ```mlir
    %y = tenon.grouped_matmul %x, %w by %ends
        : (tensor<?x64xbf16>, tensor<8x64x32xbf16>, tensor<8xi32>)
        -> tensor<?x32xbf16>
    ```

    ```mlir
    %dw = tenon.grouped_matmul %xt, %dy by %ends
        : (tensor<64x?xbf16>, tensor<?x32xbf16>, tensor<8xi32>)
        -> tensor<8x64x32xbf16>
    ```
  }];
  let arguments = (ins Tenon_Tensor:$lhs, Tenon_Tensor:$rhs,
                       Tenon_Tensor:$ends);
  let assemblyFormat = "$lhs `,` $rhs `by` $ends" # signature;
  let extraClassDeclaration = [{
    /// Whether it has the second form.
    bool sumsEachGroup() { return getRhs().getType().getRank() == 2; }
  }];
}

//===----------------------------------------------------------------------===//
// Reductions
//===----------------------------------------------------------------------===//

def Tenon_ReductionKind : I32EnumAttr<"ReductionKind", "reduction kind", [
  I32EnumAttrCase<"Add", 0, "add">,
  I32EnumAttrCase<"Mul", 1, "mul">,
  I32EnumAttrCase<"Max", 2, "max">,
  I32EnumAttrCase<"Min", 3, "min">,
  I32EnumAttrCase<"UMax", 4, "umax">,
  I32EnumAttrCase<"UMin", 5, "umin">,
  I32EnumAttrCase<"And", 6, "and">,
  I32EnumAttrCase<"Or", 7, "or">,
  I32EnumAttrCase<"Xor", 8, "xor">
]> {
  let cppNamespace = "::tenon";
}

def Tenon_AxisAttr : TypedSignlessIntegerAttrBase<I64, "int64_t", "an axis"> {
  let convertFromStorage = "$_self.getInt()";
}

def Tenon_ReduceOp : Tenon_TensorOp<"reduce"> {
  let summary = "combines the elements along some axes";
  let description = [{
    The result has the input's other axes. `max` and `min` propagate NaN; on
    integers they are signed, except that false < true.

    The axes strictly increase, and there may be none. `add` and `mul` choose
    the result's element type: float for floats, integer for integers, never
    i1. The other kinds keep the input's. `umax`, `umin`, `and`, `or` and `xor`
    take integers only. A maximum or minimum along an empty axis is an error.

    ```mlir
    %r = tenon.reduce add %x [0, 2] : (tensor<4x5x6xf16>) -> tensor<5xf16>
    ```
  }];
  let arguments = (ins Tenon_ReductionKind:$kind, Tenon_Tensor:$input,
                       DenseI64ArrayAttr:$axes);
  let assemblyFormat = "$kind $input $axes" # signature;
}

def Tenon_ArgReduceOp : Tenon_TensorOp<"arg_reduce"> {
  let summary = "the position of the maximum or minimum along an axis";
  let description = [{
    The result has the input's other axes, and holds the index of the first
    NaN, or else the lowest index among ties.

    The kind is `max` or `min`, the axis is not empty, and the result is i64.

    ```mlir
    %i = tenon.arg_reduce max %x [1] : (tensor<4x5xf32>) -> tensor<4xi64>
    ```
  }];
  let arguments = (ins Tenon_ReductionKind:$kind, Tenon_Tensor:$input,
                       Tenon_AxisAttr:$axis);
  let assemblyFormat = "$kind $input ` ` `[` $axis `]`" # signature;
}

class Tenon_RankingOp<string mnemonic> : Tenon_TensorOp<mnemonic> {
  let arguments = (ins Tenon_ReductionKind:$kind, Tenon_Tensor:$input,
                       Tenon_AxisAttr:$axis);
  let assemblyFormat = "$kind $input ` ` `[` $axis `]`" # signature;
  let extraClassDeclaration = "static constexpr int64_t maxCount = 32;";
}

def Tenon_TopKOp : Tenon_RankingOp<"top_k"> {
  let summary = "the largest or smallest few along an axis, in order";
  let description = [{
    The result has the first `k` elements along the axis, if NaN goes first,
    then the largest for `max` or the smallest for `min`, and among ties the
    lowest index.

    `k` is the size of that axis in the result's type. It is from 1 to 32, and
    no more than the input has. The element type stays.

    ```mlir
    %v = tenon.top_k max %x [1] : (tensor<?x64xf32>) -> tensor<?x8xf32>
    ```
  }];
}

def Tenon_ArgTopKOp : Tenon_RankingOp<"arg_top_k"> {
  let summary = "the positions of the largest or smallest few along an axis";
  let description = [{
    The result has the index of each element that `top_k` gives. The two ops on
    one input share their work.

    The constraints are those of `top_k`, but the result is i64.

    ```mlir
    %i = tenon.arg_top_k max %x [1] : (tensor<?x64xf32>) -> tensor<?x8xi64>
    ```
  }];
}

class Tenon_QuantifierOp<string mnemonic> : Tenon_TensorOp<mnemonic> {
  let arguments = (ins Tenon_Tensor:$input, DenseI64ArrayAttr:$axes);
  let assemblyFormat = "$input $axes" # signature;

  string constraints = [{
    The axes strictly increase, and there may be none. The result is i1.
  }];
}

def Tenon_AnyOp : Tenon_QuantifierOp<"any"> {
  let summary = "whether some element along the axes is not zero";
  let description = [{
    The result has the input's other axes. NaN is not zero, and an empty axis
    gives false.
  }] # constraints # [{
    ```mlir
    %b = tenon.any %x [0, 1] : (tensor<4x5xf32>) -> tensor<i1>
    ```
  }];
}

def Tenon_AllOp : Tenon_QuantifierOp<"all"> {
  let summary = "whether no element along the axes is zero";
  let description = [{
    The result has the input's other axes. NaN is not zero, and an empty axis
    gives true.
  }] # constraints # [{
    ```mlir
    %b = tenon.all %x [1] : (tensor<4x5xi32>) -> tensor<4xi1>
    ```
  }];
}

def Tenon_SoftmaxMatmulOp
    : Tenon_TensorOp<"softmax_matmul", [AttrSizedOperandSegments]> {
  let summary = "the softmax of each row of scores, times a matrix";
  let description = [{
    `result[b, m, e]` is the mean of `values[b, n, e]`, weighted by
    `exp(scores[b, m, n])`, over the `n` where `mask[b, m, n]` is true. Each
    weight is rounded to the values' type, at any scale. A row without weight
    gives NaN, or 0 with `zeros`. --tenon-online-softmax makes this op, and a
    launch may compute it as `otherwise`, the ops that it stands for.

    The elements are floats, but for the mask's i1. There may be no axis `b`.

    ```mlir
    %o = tenon.softmax_matmul zeros %s, %v if %mask else %plain
        : (tensor<8x4x?xf32>, tensor<8x?x64xbf16>, tensor<8x4x?xi1>,
           tensor<8x4x64xf32>) -> tensor<8x4x64xf32>
    ```
  }];
  let arguments = (ins UnitAttr:$zeros, Tenon_Tensor:$scores,
                       Tenon_Tensor:$values, Optional<Tenon_Tensor>:$mask,
                       Optional<Tenon_Tensor>:$otherwise);
  let assemblyFormat = [{
    (`zeros` $zeros^)? $scores `,` $values (`if` $mask^)? (`else` $otherwise^)?
  }] # signature;
}

//===----------------------------------------------------------------------===//
// Views
//===----------------------------------------------------------------------===//

class Tenon_ViewOp<string mnemonic> : Tenon_TensorOp<mnemonic> {
  let results = (outs Tenon_ViewableTensor:$result);
}

def Tenon_TransposeOp : Tenon_ViewOp<"transpose"> {
  let summary = "reorders axes";
  let description = [{
    Result axis `i` is input axis `permutation[i]`.

    The permutation names each axis once. The element type stays.

    ```mlir
    %t = tenon.transpose %x [1, 0] : (tensor<4x5xf32>) -> tensor<5x4xf32>
    ```
  }];
  let arguments = (ins Tenon_ViewableTensor:$input,
                       DenseI64ArrayAttr:$permutation);
  let assemblyFormat = "$input $permutation" # signature;
}

def Tenon_BroadcastOp : Tenon_ViewOp<"broadcast"> {
  let summary = "repeats a tensor along new axes";
  let description = [{
    Input axis `i` becomes result axis `axes[i]`; the result's other axes are
    new. An axis of size 1 is never stretched.

    The axes strictly increase. `sizes` has a value for each new axis whose
    size is `?`. The element type stays.

    ```mlir
    %w = tenon.broadcast %v [1] sizes(%m) : (tensor<5xf32>) -> tensor<?x5xf32>
    ```
  }];
  let arguments = (ins Tenon_ViewableTensor:$input, DenseI64ArrayAttr:$axes,
                       Variadic<Index>:$sizes);
  let assemblyFormat = [{
    $input $axes (`sizes` `(` $sizes^ `)`)? attr-dict `:`
    functional-type($input, results)
  }];
}

def Tenon_UnpackOp : Tenon_ViewOp<"unpack"> {
  let summary = "views each integer as a new last axis of narrower elements";
  let description = [{
    With elements of `b` bits, `result[i, j]` is the bits of `input[i]` from
    `b * j` up, so the low bits come first.

    The input's elements are i8, i16, i32 or i64. The result's are i2, i4, i8,
    f4E2M1FN or an 8-bit float, and its last size is the number that fill a
    word. Elements of less than a byte may pass through views, and must then be
    widened by `arith.extui`, `extsi`, `uitofp`, `sitofp` or `extf`.

    ```mlir
    %q = tenon.unpack %w : tensor<4x?xi32> -> tensor<4x?x8xi4>
    ```
  }];
  let arguments = (ins Tenon_Tensor:$input);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
  let builders = [
    OpBuilder<(ins "::mlir::Value":$input, "::mlir::Type":$field)>
  ];
  let extraClassDeclaration = [{
    int64_t getFieldBits() { return getType().getElementTypeBitWidth(); }
    int64_t getNumFields() {
      return getInput().getType().getElementTypeBitWidth() / getFieldBits();
    }
  }];
}

//===----------------------------------------------------------------------===//
// Indexing
//===----------------------------------------------------------------------===//

def Tenon_GatherOp : Tenon_TensorOp<"gather"> {
  let summary = "reads slices at indices from tensors";
  let description = [{
    The result has the input's axes without the listed ones, and the indices'
    axes where the first of those was. With the axes `[1]`, `result[a, i, b]` is
    `input[a, indices[i], b]`. With `[0, 2]`, `result[i, a]` is
    `input[first[i], a, second[i]]`.

    The axes strictly increase. There is at least one, and a tensor of i32 or
    i64 for each. These tensors have one shape, of any rank. An index that is
    negative, or not below the size of its axis, is an error.

    ```mlir
    %e = tenon.gather %table [0] at %ids
        : (tensor<100x64xf32>, tensor<2x?xi64>) -> tensor<2x?x64xf32>
    ```
  }];
  let arguments = (ins Tenon_Tensor:$input, DenseI64ArrayAttr:$axes,
                       Variadic<Tenon_Tensor>:$indices);
  let assemblyFormat = "$input $axes `at` $indices" # signature;
}

def Tenon_ScatterOp : Tenon_TensorOp<"scatter"> {
  let summary = "replaces slices at indices from tensors";
  let description = [{
    The result is `dest` with `updates` in the places that `gather` would read.
    Among equal indices, the last in row-major order wins.

    The axes and indices are as for `gather`, and `updates` has the type of that
    gather's result.

    ```mlir
    %c = tenon.scatter %new into %cache [1] at %positions
        : (tensor<8x?x64xf16>, tensor<8x512x64xf16>, tensor<?xi64>)
        -> tensor<8x512x64xf16>
    ```
  }];
  let arguments = (ins Tenon_Tensor:$updates, Tenon_Tensor:$dest,
                       DenseI64ArrayAttr:$axes,
                       Variadic<Tenon_Tensor>:$indices);
  let assemblyFormat = "$updates `into` $dest $axes `at` $indices" # signature;
}

def Tenon_IotaOp : Tenon_TensorOp<"iota"> {
  let summary = "the index along one axis";
  let description = [{
    Each element is its own index along the axis, wrapped to the element type.

    The elements are integers, but not i1. `sizes` has a value for each axis
    whose size is `?`.

    ```mlir
    %columns = tenon.iota [1] sizes(%m) : tensor<?x5xi32>
    ```
  }];
  let arguments = (ins Tenon_AxisAttr:$axis, Variadic<Index>:$sizes);
  let assemblyFormat = [{
    ` ` `[` $axis `]` (`sizes` `(` $sizes^ `)`)? attr-dict `:` type($result)
  }];
}

//===----------------------------------------------------------------------===//
// Device functions
//===----------------------------------------------------------------------===//

def Tenon_DeviceCallOp : Tenon_TensorOp<"device_call", [Elementwise]> {
  let summary = "applies a CUDA or HIP C++ function to each element";
  let description = [{
    `result[i]` is `callee(inputs[0][i], inputs[1][i], ...)`, where `source`
    defines `callee` as a function or template without side effects.

    There is at least one input, and all have the result's shape. Element types
    are free; narrower floats than f32 are `float` in C++. `callee` is an
    identifier.

    ```mlir
    %y = tenon.device_call "cube"(%x)
        source "float cube(float x) { return x * x * x; }"
        : (tensor<?xf32>) -> tensor<?xf32>
    ```
  }];
  let arguments = (ins StrAttr:$callee, Variadic<Tenon_Tensor>:$inputs,
                       StrAttr:$source);
  let assemblyFormat = "$callee `(` $inputs `)` `source` $source" # signature;
}

#endif // TENON_OPS_TD
