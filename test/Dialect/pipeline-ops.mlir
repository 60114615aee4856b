// RUN: tenon-opt %s --split-input-file --verify-diagnostics

func.func @rank(%map: !llvm.ptr, %lines: !llvm.ptr<3>, %i: i32) {
  // expected-error @+1 {{takes 1 to 5 coordinates}}
  tenon.bulk_store %lines to %map[%i, %i, %i, %i, %i, %i]
  return
}

// -----

func.func @type(%factor: i64, %sums: !llvm.struct<(f32, f32, f32, f32)>) {
  // expected-error @+1 {{cannot multiply 'f64'}}
  %0 = tenon.warpgroup_mma f64 %factor, %factor, %sums : !llvm.struct<(f32, f32, f32, f32)>
  return
}

// -----

func.func @two_types(%factor: i64, %sums: !llvm.struct<(f32, f32, f32, f32)>) {
  // expected-error @+1 {{cannot multiply 'f8E5M2' by 'i8'}}
  %0 = tenon.warpgroup_mma f8E5M2 by i8 %factor, %factor, %sums : !llvm.struct<(f32, f32, f32, f32)>
  return
}

// -----

func.func @transposed(%factor: i64, %sums: !llvm.struct<(f32, f32, f32, f32)>) {
  // expected-error @+1 {{cannot transpose 'f32'}}
  %0 = tenon.warpgroup_mma f32 %factor, transposed %factor, %sums : !llvm.struct<(f32, f32, f32, f32)>
  return
}

// -----

func.func @two_left_factors(%factor: i64, %word: i32, %sums: !llvm.struct<(f32, f32, f32, f32)>) {
  // expected-error @+1 {{needs a descriptor or four words as its left factor}}
  %0 = tenon.warpgroup_mma f32 %factor held [%word], %factor, %sums : !llvm.struct<(f32, f32, f32, f32)>
  return
}

// -----

func.func @held(%factor: i64, %w: i32, %sums: !llvm.struct<(f32, f32, f32, f32)>) {
  // expected-error @+1 {{cannot hold 'f16'}}
  %0 = tenon.warpgroup_mma f16 held [%w, %w, %w, %w], %factor, %sums : !llvm.struct<(f32, f32, f32, f32)>
  return
}

// -----

func.func @columns(%factor: i64, %sums: !llvm.struct<(f32, f32)>) {
  // expected-error @+1 {{cannot have 4 columns of 'f16'}}
  %0 = tenon.warpgroup_mma f16 %factor, %factor, %sums : !llvm.struct<(f32, f32)>
  return
}

// -----

func.func @sums(%factor: i64, %sums: !llvm.struct<(f32, f32, f32, f32)>) {
  // expected-error @+1 {{needs sums of i32}}
  %0 = tenon.warpgroup_mma i8 %factor, %factor, %sums : !llvm.struct<(f32, f32, f32, f32)>
  return
}
