// Launches that a program refuses.

// RUN: split-file %s %t && cd %t
// DEFINE: %{refuse} = not tenon-opt --tenon-specialize

//--- matmul.mlir
func.func @f(%x: tensor<?x?xf32>, %w: tensor<?x64xf32> loc("%w")) -> tensor<?x64xf32> {
  %0 = tenon.matmul %x, %w : (tensor<?x?xf32>, tensor<?x64xf32>) -> tensor<?x64xf32>
  return %0 : tensor<?x64xf32>
}
// RUN: %{refuse}=inputs=1x4096,4095x64 matmul.mlir 2>&1 | FileCheck %s --check-prefix=UNEQUAL
// UNEQUAL: error: input 1 (%w) has 4095 rows, but tenon.matmul at matmul.mlir:2:8 needs 4096 to match input 0
// RUN: %{refuse}=inputs=1x4,4x63 matmul.mlir 2>&1 | FileCheck %s --check-prefix=STATIC
// STATIC: error: input 1 (%w) has 63 columns, but its type tensor<?x64xf32> needs 64
// RUN: %{refuse}=inputs=4,4x64 matmul.mlir 2>&1 | FileCheck %s --check-prefix=RANK
// RANK: error: input 0 has rank 1, but the program needs rank 2
// RUN: %{refuse}=inputs=1x-4,4x64 matmul.mlir 2>&1 | FileCheck %s --check-prefix=NEGATIVE
// NEGATIVE: error: input 0 has the negative size -4 on axis 1
// RUN: %{refuse}=inputs=1x4:1,4x64 matmul.mlir 2>&1 | FileCheck %s --check-prefix=STRIDES
// STRIDES: error: input 0 has 2 sizes but 1 strides
// RUN: %{refuse}=inputs=1x4@2,4x64 matmul.mlir 2>&1 | FileCheck %s --check-prefix=ADDRESS
// ADDRESS: error: input 0 starts at an address that is not a multiple of its element size, 4 bytes
// RUN: %{refuse}=inputs=2x4:-4611686018427387904x1,4x64 matmul.mlir 2>&1 | FileCheck %s --check-prefix=SPAN
// SPAN: error: input 0 has strides that span more than 2^63 bytes
// RUN: %{refuse}=inputs=4294967296x4294967296,4294967296x64 matmul.mlir 2>&1 | FileCheck %s --check-prefix=HUGE-INPUT
// HUGE-INPUT: error: input 0 has more than 2^59 elements
// RUN: %{refuse}=inputs=288230376151711744x0,0x64 matmul.mlir 2>&1 | FileCheck %s --check-prefix=HUGE-RESULT
// HUGE-RESULT: error: tenon.matmul at matmul.mlir:2:8 has more than 2^59 elements
// RUN: %{refuse}="inputs=2x4,4x64 outputs=3x64" matmul.mlir 2>&1 | FileCheck %s --check-prefix=OUTPUT
// OUTPUT: error: output 0 has size 3 on axis 0, but the result has 2
// RUN: %{refuse}="inputs=2x4,4x64 outputs=2x64:0x1" matmul.mlir 2>&1 | FileCheck %s --check-prefix=OVERLAP
// OVERLAP: error: output 0 has stride 0 on axis 0, so its elements overlap
// RUN: %{refuse}=inputs=2x4 matmul.mlir 2>&1 | FileCheck %s --check-prefix=COUNT
// COUNT: error: 'inputs' needs 2 entries, but has 1
// RUN: %{refuse} matmul.mlir 2>&1 | FileCheck %s --check-prefix=UNSAID
// UNSAID: error: entry 0 of 'inputs' is '_', but tensor<?x?xf32> needs SIZES[:STRIDES][@ADDRESS]

//--- square.mlir
func.func @f(%x: tensor<?x?x?xf32>, %scale: f32) -> (tensor<?x?x?xf32>, tensor<2x?x?xf32>) {
  %t = tenon.transpose %x [0, 2, 1] : (tensor<?x?x?xf32>) -> tensor<?x?x?xf32>
  %0 = arith.addf %x, %t : tensor<?x?x?xf32>
  %1 = tensor.cast %x : tensor<?x?x?xf32> to tensor<2x?x?xf32>
  return %0, %1 : tensor<?x?x?xf32>, tensor<2x?x?xf32>
}
// RUN: %{refuse}=inputs=2x5x1,_ square.mlir 2>&1 | FileCheck %s --check-prefix=NO-STRETCH
// NO-STRETCH: error: input 0 has size 1 on axis 2, but arith.addf at square.mlir:3:8 needs 5 to match its axis 1
// RUN: %{refuse}=inputs=3x5x5,_ square.mlir 2>&1 | FileCheck %s --check-prefix=CAST
// CAST: error: input 0 has size 3 on axis 0, but tensor.cast at square.mlir:4:8 needs 2
// RUN: %{refuse}=inputs=2x5x5,4 square.mlir 2>&1 | FileCheck %s --check-prefix=SCALAR
// SCALAR: error: input 1 has rank 1, but the program needs a scalar

//--- expand.mlir
func.func @f(%x: tensor<?xf32>, %width: index) -> tensor<?x?xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %rows = arith.divui %n, %width : index
  %0 = tensor.expand_shape %x [[0, 1]] output_shape [%rows, %width] : tensor<?xf32> into tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}
// RUN: %{refuse}=inputs=10,4 expand.mlir 2>&1 | FileCheck %s --check-prefix=PRODUCT
// PRODUCT: error: input 0 has 10 elements, but tensor.expand_shape at expand.mlir:5:8 needs 8
// RUN: %{refuse}=inputs=10,0 expand.mlir 2>&1 | FileCheck %s --check-prefix=ZERO
// ZERO: error: arith.divui at expand.mlir:4:11 overflows or divides by zero in computing an index
// RUN: %{refuse}=inputs=10,-2 expand.mlir 2>&1 | FileCheck %s --check-prefix=UNSIGNED
// UNSIGNED: error: input 1 is -2, but arith.divui at expand.mlir:4:11 needs it not to be negative
// RUN: %{refuse}=inputs=10,_ expand.mlir 2>&1 | FileCheck %s --check-prefix=NO-VALUE
// NO-VALUE: error: entry 1 of 'inputs' is '_', but index needs a value

//--- slice.mlir
func.func @f(%x: tensor<?xf32>, %offset: index, %count: index, %step: index) -> tensor<?xf32> {
  %0 = tensor.extract_slice %x[%offset] [%count] [%step] : tensor<?xf32> to tensor<?xf32>
  return %0 : tensor<?xf32>
}
// RUN: %{refuse}=inputs=10,4,3,3 slice.mlir 2>&1 | FileCheck %s --check-prefix=AFTER
// AFTER: error: input 0 has 10 elements, but tensor.extract_slice at slice.mlir:2:8 reads from position 4 to 10
// RUN: %{refuse}=inputs=10,3,3,-2 slice.mlir 2>&1 | FileCheck %s --check-prefix=BEFORE
// BEFORE: reads from position 3 to -1
// RUN: %{refuse}=inputs=10,0,-1,1 slice.mlir 2>&1 | FileCheck %s --check-prefix=LENGTH
// LENGTH: error: input 2 is -1, but tensor.extract_slice at slice.mlir:2:8 needs it not to be negative
// RUN: %{refuse}=inputs=10,0,5,4611686018427387904 slice.mlir 2>&1 | FileCheck %s --check-prefix=WRAP
// WRAP: error: tensor.extract_slice at slice.mlir:2:8 overflows

//--- extremum.mlir
func.func @f(%x: tensor<?x?xf32>) -> (tensor<?xf32>, tensor<?xi64>) {
  %0 = tenon.reduce max %x [0] : (tensor<?x?xf32>) -> tensor<?xf32>
  %1 = tenon.arg_reduce min %x [1] : (tensor<?x?xf32>) -> tensor<?xi64>
  return %0, %1 : tensor<?xf32>, tensor<?xi64>
}
// RUN: %{refuse}=inputs=0x5 extremum.mlir 2>&1 | FileCheck %s --check-prefix=MAX
// MAX: error: input 0 has 0 rows, but tenon.reduce at extremum.mlir:2:8 has no maximum or minimum along an empty axis
// RUN: %{refuse}=inputs=5x0 extremum.mlir 2>&1 | FileCheck %s --check-prefix=ARGMIN
// ARGMIN: error: input 0 has 0 columns, but tenon.arg_reduce at extremum.mlir:3:8 has no maximum

//--- unprepared.mlir
func.func private @declared(tensor<4xf32>) -> tensor<4xf32>
func.func @unranked(%x: tensor<*xf32>) -> tensor<*xf32> {
  return %x : tensor<*xf32>
}
func.func @scalar(%x: f32) -> f32 {
  return %x : f32
}
func.func private @effect()
func.func @calls(%x: tensor<4xf32>) -> tensor<4xf32> {
  call @effect() : () -> ()
  return %x : tensor<4xf32>
}
// RUN: %{refuse} unprepared.mlir --mlir-disable-threading 2>&1 | FileCheck %s --check-prefix=UNPREPARED
// UNPREPARED: error: the function needs a body of one block
// UNPREPARED: error: unsupported type 'tensor<*xf32>': tensors must have a rank
// UNPREPARED: error: result 0 must be a tensor, but is 'f32'
// UNPREPARED: error: unsupported op 'func.call'
