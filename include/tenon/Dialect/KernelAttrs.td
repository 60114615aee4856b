//===- KernelAttrs.td - Layouts and schedules --------------*- tablegen -*-===//

#ifndef TENON_KERNELATTRS_TD
#define TENON_KERNELATTRS_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "tenon/Dialect/Dialect.td"

class Tenon_Attr<string name, string attrMnemonic>
    : AttrDef<Tenon_Dialect, name> {
  let mnemonic = attrMnemonic;
}

//===----------------------------------------------------------------------===//
// What specialisation knows
//===----------------------------------------------------------------------===//

def Tenon_SizeAttr : Tenon_Attr<"Size", "size"> {
  let summary = "a constant times a product of symbols, each with its range";
  let parameters = (ins "::tenon::Size":$value);
  let assemblyFormat = "`<` custom<Size>($value) `>`";
}

def Tenon_LayoutAttr : Tenon_Attr<"Layout", "layout"> {
  let summary = "where the elements of a tensor are";
  let description = [{
    Strides count elements; `alignment` is that of the first element, in bytes.
    A specialised function has one as `tenon.layout` on each tensor argument
    and result.

    ```mlir
    #tenon.layout<sizes = [s0[9, 16], 64], strides = [64, 1], alignment = 16>
    ```
  }];
  let parameters = (ins "::llvm::SmallVector<::tenon::Size>":$sizes,
                        "::llvm::SmallVector<::tenon::Size>":$strides,
                        "int64_t":$alignment);
  let assemblyFormat = [{
    `<` `sizes` `=` custom<Sizes>($sizes) `,`
    `strides` `=` custom<Sizes>($strides) `,` `alignment` `=` $alignment `>`
  }];
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    /// The argument and result attribute that holds a layout.
    static constexpr ::llvm::StringLiteral key = "tenon.layout";
  }];
}

//===----------------------------------------------------------------------===//
// Schedules
//===----------------------------------------------------------------------===//

def Tenon_Combine : I32Enum<"Combine",
    "how the blocks of a split reduction put their results together", [
  I32EnumCase<"Fenced", 0, "fenced">,
  I32EnumCase<"Tagged", 1, "tagged">,
  I32EnumCase<"Vote", 2, "vote">,
  I32EnumCase<"Cluster", 3, "cluster">
]> {
  let cppNamespace = "::tenon";
}

class Count<string default = "1"> : DefaultValuedParameter<"int", default>;

class Flag : DefaultValuedParameter<"bool", "false">;

def CombineParameter : EnumParameter<Tenon_Combine> {
  let defaultValue = "::tenon::Combine::Fenced";
}

class Tenon_Schedule<string name, string attrMnemonic>
    : Tenon_Attr<name # "Schedule", attrMnemonic> {
  let assemblyFormat = "`<` struct(params) `>`";
}

def Tenon_MapScheduleAttr : Tenon_Schedule<"Map", "map"> {
  let summary = "each thread computes whole outputs";
  let description = [{
    - `vector`: neighbouring outputs that a thread stores at once.
    - `rows`, `unroll`: such vectors per thread, along the next outer axis, and
      how many of them it works on at a time. With one row, the `unroll`
      vectors are a block's width apart.
    - `peel`: if not 0, rows may start anywhere, and vectors are placed on
      boundaries of this many bytes, with scalars at both ends.
  }];
  let parameters = (ins "int":$threads, Count<>:$vector, Count<>:$rows,
                        Count<>:$unroll, Count<"0">:$peel);
}

def Tenon_RowScheduleAttr : Tenon_Schedule<"Row", "row"> {
  let summary = "neighbouring threads walk along the reduced axis";
  let description = [{
    - `lanes`: threads that share a row.
    - `vector`, `unroll`: a thread has `unroll` loads of `vector` elements in
      flight for each row.
    - `rows`, `columns`: a thread's outputs, along an axis that the largest
      operand has and along one that it lacks.
    - `peel`: rows may start anywhere; vectors start at the first aligned
      element, with scalars at both ends.
    - `splits`, `combine`: at most this many blocks share a row, and how.
    - `early_exit`: an `or` or `and` of booleans stops once it is decided.
    - `occupancy`: blocks that should fit on a unit, which caps the registers.
    - `blocks`: if not 0, a launch takes only as many splits as keep its grid
      within this many blocks, but at least two.

    Chained reductions keep the row in registers if it fits one round of
    `splits * lanes * unroll` vectors, and otherwise read it again.
  }];
  let parameters = (ins "int":$threads, "int":$lanes, Count<>:$vector,
                        Count<>:$unroll, Count<>:$rows, Count<>:$columns,
                        Flag<>:$peel,
                        Count<>:$splits, CombineParameter:$combine,
                        Flag<>:$early_exit,
                        Count<>:$occupancy, Count<"0">:$blocks);
}

def Tenon_ColumnScheduleAttr : Tenon_Schedule<"Column", "column"> {
  let summary = "neighbouring threads hold neighbouring outputs";
  let description = [{
    - `lanes`: threads side by side across outputs. The block's other threads
      share the reduced axis.
    - `vector`, `unroll`: a thread has `unroll` loads of `vector` elements in
      flight.
    - `columns`: a thread's outputs along an axis that the largest operand
      lacks.
    - `peel`: rows may start anywhere; vectors are aligned, and hang over their
      ends. The first and last row are read as scalars.
    - `splits`, `combine`: at most this many blocks share an output, and how.
    - `blocks`: as in `#tenon.row`.
  }];
  let parameters = (ins "int":$threads, "int":$lanes, Count<>:$vector,
                        Count<>:$unroll, Count<>:$columns, Flag<>:$peel,
                        Count<>:$splits, CombineParameter:$combine,
                        Count<"0">:$blocks);
}

include "tenon/Dialect/Schedules/Tile.td"
include "tenon/Dialect/Schedules/Mma.td"
include "tenon/Dialect/Schedules/Skinny.td"
include "tenon/Dialect/Schedules/Warpgroup.td"
include "tenon/Dialect/Schedules/Batch.td"
include "tenon/Dialect/Schedules/Attention.td"

def Tenon_AnySchedule : AnyAttrOf<[
  Tenon_MapScheduleAttr, Tenon_RowScheduleAttr, Tenon_ColumnScheduleAttr,
  Tenon_TileScheduleAttr, Tenon_MmaScheduleAttr, Tenon_SkinnyScheduleAttr,
  Tenon_WarpgroupScheduleAttr, Tenon_BatchScheduleAttr,
  Tenon_AttentionScheduleAttr
]>;

//===----------------------------------------------------------------------===//
// What a launch passes
//===----------------------------------------------------------------------===//

def Tenon_TensorMapAttr : Tenon_Attr<"TensorMap", "tensor_map"> {
  let summary = "a tensor as the bulk copy engine addresses it";
  let description = [{
    It lies in the launch's `operand`, counting inputs and then results. A copy
    moves a `box` of elements, innermost axis first. `geometry` gives its offset
    in bytes, its sizes, and the strides in bytes of all but the innermost axis.
    Both are over the specialisation's symbols. With `tf32`, a load rounds each
    f32 to TF32: to nearest, ties to even.
  }];
  let parameters = (ins "unsigned":$operand, "int":$element_bytes,
                        "::mlir::AffineMapAttr":$box,
                        "::mlir::AffineMapAttr":$geometry, Flag<>:$tf32);
  let assemblyFormat = "`<` struct(params) `>`";
}

#endif // TENON_KERNELATTRS_TD
