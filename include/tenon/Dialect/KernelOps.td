//===- KernelOps.td - Ops between the compiler's stages ----*- tablegen -*-===//

#ifndef TENON_KERNELOPS_TD
#define TENON_KERNELOPS_TD

include "mlir/Interfaces/SideEffectInterfaces.td"
include "tenon/Dialect/KernelAttrs.td"
include "tenon/Dialect/Pointers.td"

//===----------------------------------------------------------------------===//
// On the host
//===----------------------------------------------------------------------===//

def Tenon_SizeOp : Tenon_Op<"size", [Pure]> {
  let summary = "an index that the plan knows";
  let description = [{
    Specialisation replaces each index value that follows from the launch by a
    constant or by this op.

    ```mlir
    %n = tenon.size <4 * s0[3, 4]>
    ```
  }];
  let arguments = (ins Tenon_SizeAttr:$value);
  let results = (outs Index:$result);
  let assemblyFormat = "$value attr-dict";
}

def Tenon_LayoutArray
    : TypedArrayAttrBase<Tenon_LayoutAttr, "an array of layouts">;

def Tenon_KernelOp : Tenon_Op<"kernel", [Pure, IsolatedFromAbove]> {
  let summary = "ops that run as one kernel";
  let description = [{
    The body has one iteration space: its contractions and reductions, side by
    side or chained, all reduce the same axes. A result has an element for each
    of their outputs, or for each element that they reduce. `layouts` has an
    entry for each operand (of rank 0 for a scalar), then for each result.
  }];
  let arguments = (ins Variadic<AnyType>:$inputs, Tenon_LayoutArray:$layouts,
                       OptionalAttr<Tenon_AnySchedule>:$schedule);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    `(` $inputs `)` (`schedule` $schedule^)? `layouts` $layouts
    attr-dict-with-keyword `:` functional-type($inputs, $results) $body
  }];
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    LayoutAttr getInputLayout(unsigned index);
    LayoutAttr getResultLayout(unsigned index);
    /// The operand in whose memory a result is made, if that is a `put`.
    ::mlir::OpOperand *getOverwritten(unsigned result);
  }];
}

def Tenon_PutOp : Tenon_Op<"put", [Pure, AttrSizedOperandSegments]> {
  let summary = "a scatter or insert_slice that writes over its destination";
  let description = [{
    Only `updates` are stored, so `dest` is an operand of the kernel, which
    yields the result and does not read it. They go where `scatter` puts them,
    or with `offsets` and `strides` where `tensor.insert_slice` does. `mask` has
    the indices' shape, and is true for just one of any that are equal. With
    `max` they may repeat, and the largest of the old and new elements stays.
  }];
  let arguments = (ins AnyRankedTensor:$updates, AnyRankedTensor:$dest,
                       DenseI64ArrayAttr:$axes,
                       Variadic<AnyRankedTensor>:$indices,
                       Optional<AnyRankedTensor>:$mask,
                       Variadic<Index>:$offsets, Variadic<Index>:$strides,
                       UnitAttr:$max);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    (`max` $max^)? $updates `into` $dest $axes (`at` $indices^)? (`if` $mask^)?
    (`from` $offsets^ `by` $strides)? attr-dict `:`
    functional-type(operands, results)
  }];
}

def Tenon_YieldOp
    : Tenon_Op<"yield", [Pure, Terminator, HasParent<"KernelOp">]> {
  let summary = "the results of a kernel";
  let arguments = (ins Variadic<AnyRankedTensor>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

def Tenon_TensorMapArray
    : TypedArrayAttrBase<Tenon_TensorMapAttr, "an array of tensor maps">;

def Tenon_LaunchOp : Tenon_Op<"launch", [Pure]> {
  let summary = "runs an emitted kernel";
  let description = [{
    The kernel's parameters are the inputs, the results, the scratch buffer and
    the mailbox unless they are empty, `sizes` and `tensor_maps`. The affine
    maps are over the specialisation's symbols; `result_bytes` has an entry for
    each result. A launch that only helps the schedule's main one has a `role`.
    If results are made in the memory of inputs, the attribute `overwrites` has
    that input, or -1, for each result.
  }];
  let arguments = (ins Variadic<AnyType>:$inputs, SymbolRefAttr:$kernel,
                       Tenon_AnySchedule:$schedule, AffineMapAttr:$grid,
                       I32Attr:$threads, I32Attr:$shared_bytes,
                       AffineMapAttr:$sizes, I32Attr:$index_bits,
                       AffineMapAttr:$result_bytes,
                       AffineMapAttr:$scratch_bytes,
                       AffineMapAttr:$mailbox_bytes,
                       AffineMapAttr:$bytes_moved, AffineMapAttr:$flops,
                       OptionalAttr<Tenon_TensorMapArray>:$tensor_maps,
                       OptionalAttr<StrAttr>:$role);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let assemblyFormat = [{
    $kernel `(` $inputs `)` attr-dict `:` functional-type($inputs, $results)
  }];
}

//===----------------------------------------------------------------------===//
// On the device: what the gpu dialect lacks. Each backend lowers these.
//===----------------------------------------------------------------------===//

def Tenon_SharedMemoryOp : Tenon_Op<"shared_memory", [Pure]> {
  let summary = "the block's dynamic shared memory, 16-byte aligned";
  let results = (outs Tenon_Pointer<3>:$result);
  let assemblyFormat = "attr-dict";
}

def Tenon_SubgroupAnyOp : Tenon_Op<"subgroup_any"> {
  let summary = "whether a condition holds in any lane of the subgroup";
  let description = [{ All of the subgroup's lanes must reach it. }];
  let arguments = (ins I1:$condition);
  let results = (outs I1:$result);
  let assemblyFormat = "$condition attr-dict";
}

def Tenon_ArriveOp : Tenon_Op<"arrive"> {
  let summary = "adds to a counter atomically, and returns its old value";
  let description = [{
    With `fenced`, it acquires and releases across the device: whoever sees this
    arrival also sees what the block wrote before its last barrier.
  }];
  let arguments = (ins Tenon_Pointer<1>:$counter, I32:$amount,
                       UnitAttr:$fenced);
  let results = (outs I32:$result);
  let assemblyFormat = "(`fenced` $fenced^)? $counter `,` $amount attr-dict";
}

def Tenon_PostOp : Tenon_Op<"post"> {
  let summary = "a relaxed atomic store that other blocks can see";
  let arguments = (ins I64:$word, Tenon_Pointer<1>:$address);
  let assemblyFormat = "$word `,` $address attr-dict";
}

def Tenon_PeekOp : Tenon_Op<"peek"> {
  let summary = "a relaxed atomic load of what another block may post";
  let arguments = (ins Tenon_Pointer<1>:$address);
  let results = (outs I64:$word);
  let assemblyFormat = "$address attr-dict";
}

def Tenon_ClusterBarrierOp : Tenon_Op<"cluster_barrier"> {
  let summary = "a barrier for all the blocks of a cluster";
  let description = [{ A `relaxed` one orders no memory accesses. }];
  let arguments = (ins UnitAttr:$relaxed);
  let assemblyFormat = "(`relaxed` $relaxed^)? attr-dict";
}

def Tenon_ClusterAddressOp : Tenon_Op<"cluster_address", [Pure]> {
  let summary = "the same place in the shared memory of block `rank`";
  let arguments = (ins Tenon_Pointer<3>:$address, I32:$rank);
  let results = (outs Tenon_Pointer<7>:$result);
  let assemblyFormat = "$address `,` $rank attr-dict";
}

def Tenon_BadIndexOp : Tenon_Op<"bad_index"> {
  let summary = "ends the launch because an index is out of range";
  let description = [{
    It is alone in an `scf.if`. A GPU may put that off until the end of the
    enclosing block, so what follows must be safe without it.
  }];
  let arguments = (ins I64:$index, I64:$size, UnitAttr:$scatter);
  let assemblyFormat = "(`scatter` $scatter^)? $index `,` $size attr-dict";
}

def Tenon_WaitPreviousOp : Tenon_Op<"wait_previous"> {
  let summary = "waits for the stream's previous kernel";
  let description = [{
    Precedes every access to global memory but loads of what is settled. It does
    nothing unless the launch allowed an overlap.
  }];
  let assemblyFormat = "attr-dict";
}

def Tenon_ReleaseNextOp : Tenon_Op<"release_next"> {
  let summary = "lets the stream's next kernel run up to its own wait";
  let assemblyFormat = "attr-dict";
}

def Tenon_PrefetchOp : Tenon_Op<"prefetch"> {
  let summary = "a hint to bring memory into the device's cache";
  let description = [{
    Any address will do, and others may yet write there. With `near` it goes on
    to this unit's cache, and they may not.
  }];
  let arguments = (ins Tenon_Pointer<1>:$address, UnitAttr:$near);
  let assemblyFormat = "(`near` $near^)? $address attr-dict";
}

include "tenon/Dialect/MatrixOps.td"

#endif // TENON_KERNELOPS_TD
