//===- PipelineOps.td - Engines that run beside threads ----*- tablegen -*-===//
//
// The device ops of a chip with warpgroups. Bulk copies and warpgroup products
// run beside the threads that start them, and meet in shared memory. They use
// it in lines of 128 bytes: in line `i`, counted from address 0, the 16-byte
// piece `p` lies where piece `p ^ i % 8` would.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_PIPELINEOPS_TD
#define TENON_PIPELINEOPS_TD

include "tenon/Dialect/Pointers.td"

def Tenon_NeedsWarpgroups : NativeOpTrait<"NeedsWarpgroups"> {
  let cppNamespace = "::tenon";
}

class Tenon_PipelineOp<string mnemonic, list<Trait> traits = []>
    : Tenon_Op<mnemonic, traits # [Tenon_NeedsWarpgroups]> {
  let assemblyFormat = "attr-dict";
}

class Tenon_WaitOp<string mnemonic> : Tenon_PipelineOp<mnemonic> {
  let arguments = (ins ConfinedAttr<I32Attr, [IntNonNegative]>:$pending);
  let assemblyFormat = "$pending attr-dict";
}

//===----------------------------------------------------------------------===//
// Subgroups. All of the subgroup's lanes must reach each of these.
//===----------------------------------------------------------------------===//

def Tenon_SubgroupElectOp : Tenon_PipelineOp<"subgroup_elect"> {
  let summary = "true in one lane, always the same";
  let results = (outs I1:$result);
}

def Tenon_SubgroupBarrierOp : Tenon_PipelineOp<"subgroup_barrier"> {
  let summary = "a barrier for the lanes of a subgroup";
}

def Tenon_SetRegistersOp : Tenon_PipelineOp<"set_registers"> {
  let summary = "hands a thread's registers above `count` back to the block";
  let description = [{
    With `claim` it instead waits until it can take so many.
  }];
  let arguments = (ins I32Attr:$count, UnitAttr:$claim);
  let assemblyFormat = "(`claim` $claim^)? $count attr-dict";
}

//===----------------------------------------------------------------------===//
// Phased barriers: 8 bytes of shared memory. A phase ends when it has all its
// arrivals, and all the bytes that it expects.
//===----------------------------------------------------------------------===//

def Tenon_PhaseInitOp : Tenon_PipelineOp<"phase_init"> {
  let summary = "starts phase 0 of a barrier";
  let arguments = (ins Tenon_Pointer<3>:$barrier, I32:$arrivals);
  let assemblyFormat = "$barrier `,` $arrivals attr-dict";
}

def Tenon_PhasePublishOp : Tenon_PipelineOp<"phase_publish"> {
  let summary = "lets bulk copies and other blocks use the new barriers";
}

def Tenon_PhaseArriveOp : Tenon_PipelineOp<"phase_arrive"> {
  let summary = "arrives at a barrier of any block of the cluster";
  let arguments = (ins
      AnyTypeOf<[Tenon_Pointer<3>, Tenon_Pointer<7>]>:$barrier);
  let assemblyFormat = "$barrier attr-dict `:` type($barrier)";
}

def Tenon_PhaseExpectOp : Tenon_PipelineOp<"phase_expect"> {
  let summary = "has the phase expect `bytes` more, and arrives";
  let arguments = (ins Tenon_Pointer<3>:$barrier, I32:$bytes);
  let assemblyFormat = "$barrier `,` $bytes attr-dict";
}

def Tenon_PhaseWaitOp : Tenon_PipelineOp<"phase_wait"> {
  let summary = "waits while the current phase has this parity";
  let arguments = (ins Tenon_Pointer<3>:$barrier, I32:$parity);
  let assemblyFormat = "$barrier `,` $parity attr-dict";
}

//===----------------------------------------------------------------------===//
// Bulk copies of a box of a tensor map. Its `corner` has the innermost
// coordinate first, and that must fall on a multiple of 16 bytes.
//===----------------------------------------------------------------------===//

def Tenon_PrefetchMapOp : Tenon_PipelineOp<"prefetch_map"> {
  let summary = "a hint that the map is about to be used";
  let arguments = (ins Tenon_Pointer<0>:$map);
  let assemblyFormat = "$map attr-dict";
}

def Tenon_BulkLoadOp
    : Tenon_PipelineOp<"bulk_load", [AttrSizedOperandSegments]> {
  let summary = "starts to copy a box to shared memory";
  let description = [{
    Zeros stand for what lies outside the tensor. The box's bytes count towards
    the current phase of `barrier`, and a subgroup may use them once it has
    waited for that. With `blocks`, a mask, both go to the same addresses in
    each of those blocks of the cluster.
  }];
  let arguments = (ins Tenon_Pointer<0>:$map, Variadic<I32>:$corner,
                       Tenon_Pointer<3>:$lines, Tenon_Pointer<3>:$barrier,
                       Optional<I16>:$blocks);
  let assemblyFormat = [{
    $map `[` $corner `]` `to` $lines `,` $barrier (`blocks` $blocks^)? attr-dict
  }];
  let hasVerifier = 1;
}

def Tenon_BulkPrefetchOp : Tenon_PipelineOp<"bulk_prefetch"> {
  let summary = "a hint to bring 16-byte aligned memory into the device's cache";
  let arguments = (ins Tenon_Pointer<1>:$address, I32Attr:$bytes);
  let assemblyFormat = "$bytes `from` $address attr-dict";
}

def Tenon_BulkFenceOp : Tenon_PipelineOp<"bulk_fence"> {
  let summary = "lets the engines see this thread's stores to shared memory";
}

def Tenon_BulkStoreOp : Tenon_PipelineOp<"bulk_store"> {
  let summary = "starts to copy a box from shared memory";
  let description = [{
    The pieces that lie wholly outside the tensor are left out. A `bulk_wait`
    must see the store before the thread exits.
  }];
  let arguments = (ins Tenon_Pointer<3>:$lines, Tenon_Pointer<0>:$map,
                       Variadic<I32>:$corner);
  let assemblyFormat = "$lines `to` $map `[` $corner `]` attr-dict";
  let hasVerifier = 1;
}

def Tenon_BulkWaitOp : Tenon_WaitOp<"bulk_wait"> {
  let summary = "waits until all but the thread's latest stores have read";
}

//===----------------------------------------------------------------------===//
// Products. All 128 threads of a warpgroup must reach each of these. A thread's
// sums are a struct of n / 2 elements: in its subgroup's 16 of the 64 rows,
// element `4 j + 2 h + c` of lane `4 r + p` is at row `8 h + r` and column
// `8 j + 2 p + c`.
//===----------------------------------------------------------------------===//

def Tenon_WarpgroupZeroOp : Tenon_PipelineOp<"warpgroup_zero"> {
  let summary = "sums that are all zero";
  let results = (outs LLVM_AnyStruct:$sums);
  let assemblyFormat = "attr-dict `:` type($sums)";
}

def Tenon_WarpgroupFenceOp : Tenon_PipelineOp<"warpgroup_fence"> {
  let summary = "precedes a group of products";
}

def Tenon_WarpgroupMmaOp
    : Tenon_PipelineOp<"warpgroup_mma", [AllTypesMatch<["sums", "result"]>,
                                         AttrSizedOperandSegments]> {
  let summary = "starts to add the products of 32 bytes of the reduced axis";
  let description = [{
    Each factor is a descriptor of lines, whose fields count pieces: 14 bits of
    its address, from bit 16 the distance between each 64 of its side, and from
    bit 32 that between each 8 lines. Bit 62 is set. A factor's lines run along
    the reduced axis and the first distance is unused, unless it is transposed,
    which needs a type of 16 bits. An f32 is truncated to TF32. The factors may
    be two kinds of 8-bit float, and the sums of those are narrow; see
    MatrixInstruction.h.

    The left factor may instead be `held` in four words of each thread, laid out
    as for `tenon.mma` in each subgroup's 16 rows.

    The result takes the place of `sums`, unless those are zero.
  }];
  let arguments = (ins TypeAttr:$element, OptionalAttr<TypeAttr>:$other,
                       Optional<I64>:$lhs, Variadic<I32>:$held, I64:$rhs,
                       LLVM_AnyStruct:$sums,
                       UnitAttr:$lhs_transposed, UnitAttr:$rhs_transposed);
  let results = (outs LLVM_AnyStruct:$result);
  let assemblyFormat = [{
    $element (`by` $other^)? (`transposed` $lhs_transposed^)? ($lhs^)?
    (`held` `[` $held^ `]`)? `,`
    (`transposed` $rhs_transposed^)? $rhs `,` $sums attr-dict `:` type($sums)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// The columns of the sums.
    int getN();
    ::mlir::Type getRhsElement() { return getOther().value_or(getElement()); }
  }];
}

def Tenon_WarpgroupCommitOp : Tenon_PipelineOp<"warpgroup_commit"> {
  let summary = "makes a group of the products since the last";
}

def Tenon_WarpgroupWaitOp : Tenon_WaitOp<"warpgroup_wait"> {
  let summary = "waits for all but the latest `pending` groups of products";
}

def Tenon_WarpgroupReadOp : Tenon_PipelineOp<"warpgroup_read", [
    RangedTypesMatchWith<"its results are the elements", "sums", "elements",
        "::llvm::cast<::mlir::LLVM::LLVMStructType>($_self).getBody()">]> {
  let summary = "the elements of sums that a `warpgroup_wait` has seen";
  let arguments = (ins LLVM_AnyStruct:$sums);
  let results = (outs Variadic<AnyType>:$elements);
  let assemblyFormat = "$sums attr-dict `:` type($sums)";
}

#endif // TENON_PIPELINEOPS_TD
