//===- MatrixOps.td - What feeds and drives matrix units ---*- tablegen -*-===//

def Tenon_MmaOp : Tenon_Op<"mma", [AllTypesMatch<["sum", "result"]>]> {
  let summary = "sum + lhs * rhs, on matrices spread over the subgroup";
  let description = [{
    `instruction` names a MatrixInstruction, whose layouts say which elements
    each lane passes and gets. The factors are packed in words of 32 bits, or 64
    for f64, the first element lowest. Factors in f32 are rounded to the nearest
    TF32, ties away from zero. All of the subgroup's lanes must reach it.
  }];
  let arguments = (ins StrAttr:$instruction, AnyVectorOfNonZeroRank:$lhs,
                       AnyVectorOfNonZeroRank:$rhs,
                       AnyVectorOfNonZeroRank:$sum);
  let results = (outs AnyVectorOfNonZeroRank:$result);
  let assemblyFormat = [{
    $instruction $lhs `,` $rhs `,` $sum attr-dict `:` type($lhs) `,` type($rhs)
    `,` type($sum)
  }];
  let hasVerifier = 1;
}

def Tenon_LoadMatricesOp : Tenon_Op<"load_matrices"> {
  let summary = "loads 1, 2 or 4 matrices of 8 rows of 16 bytes";
  let description = [{
    Lane `8 i + r` gives the aligned address of row r of matrix i. Word i of
    lane `4 r + w` is word w of that row. With `transposed`, each matrix is
    first transposed as 8 x 8 elements of 16 bits. All 32 lanes must reach it.
  }];
  let arguments = (ins Tenon_Pointer<3>:$row, UnitAttr:$transposed);
  let results = (outs FixedVectorOfLengthAndType<[1, 2, 4], [I32]>:$words);
  let assemblyFormat = [{
    (`transposed` $transposed^)? $row attr-dict `:` type($words)
  }];
}

def Tenon_AsyncCopyOp : Tenon_Op<"async_copy"> {
  let summary = "starts to copy 4, 8 or 16 aligned bytes to shared memory";
  let description = [{
    Only the first `valid` bytes are read; zeros stand for the rest. Unless
    that is none, all must lie in the tensor, or NVIDIA's memcheck objects. The
    destination is undefined until `async_wait` has seen the copy's group,
    which must happen before the thread exits. `reused` is a hint to keep the
    source in the unit's cache.
  }];
  let arguments = (ins Tenon_Pointer<1>:$source,
                       Tenon_Pointer<3>:$destination,
                       ConfinedAttr<I32Attr, [IntIsOneOf<[4, 8, 16]>]>:$bytes,
                       Optional<I32>:$valid, UnitAttr:$reused);
  let assemblyFormat = [{
    $bytes `from` (`reused` $reused^)? $source `to` $destination
    (`valid` $valid^)? attr-dict
  }];
}

def Tenon_AsyncCommitOp : Tenon_Op<"async_commit"> {
  let summary = "makes a group of the thread's copies since the last";
  let assemblyFormat = "attr-dict";
}

def Tenon_AsyncWaitOp : Tenon_Op<"async_wait"> {
  let summary = "waits for all but the thread's latest `pending` groups";
  let arguments = (ins ConfinedAttr<I32Attr, [IntNonNegative]>:$pending);
  let assemblyFormat = "$pending attr-dict";
}
