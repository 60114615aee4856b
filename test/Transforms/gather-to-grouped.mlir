// RUN: tenon-opt %s --tenon-gather-to-grouped=min-bytes=0 | FileCheck %s
// RUN: tenon-opt %s --tenon-gather-to-grouped | FileCheck %s --check-prefix=SMALL
// RUN: tenon-opt %s --tenon-gather-to-grouped=min-bytes=100000 | FileCheck %s --check-prefix=SHARED

// SMALL-NOT: grouped_matmul

// CHECK-LABEL: @rows
//       CHECK:   %[[X:.*]] = tenon.gather %{{.*}} (tensor<32x64xf16>, tensor<32xi32>)
//       CHECK:   %[[Y:.*]] = tenon.grouped_matmul %[[X]], %arg1 by
//       CHECK:   tenon.gather %[[Y]]
//   CHECK-NOT:   batch_matmul
func.func @rows(%x: tensor<32x1x64xf16>, %w: tensor<4x64x16xf16>, %ids: tensor<32xi64>) -> tensor<32x1x16xf16> {
  %0 = tenon.gather %w [0] at %ids : (tensor<4x64x16xf16>, tensor<32xi64>) -> tensor<32x64x16xf16>
  %1 = tenon.batch_matmul %x, %0 : (tensor<32x1x64xf16>, tensor<32x64x16xf16>) -> tensor<32x1x16xf16>
  return %1 : tensor<32x1x16xf16>
}

// Each of these saves 57 KB, as that of @rows does.
// SHARED-NOT:     grouped_matmul
// SHARED-LABEL:   @one_sort_for_two
// SHARED-COUNT-2: grouped_matmul
// CHECK-LABEL:    @one_sort_for_two
func.func @one_sort_for_two(%x: tensor<32x1x32xf16>, %w: tensor<4x32x32xf16>, %ids: tensor<32xi64>)
    -> tensor<32x1x32xf16> {
  %0 = tenon.gather %w [0] at %ids : (tensor<4x32x32xf16>, tensor<32xi64>) -> tensor<32x32x32xf16>
  %1 = tenon.batch_matmul %x, %0 : (tensor<32x1x32xf16>, tensor<32x32x32xf16>) -> tensor<32x1x32xf16>
  %2 = tenon.batch_matmul %1, %0 : (tensor<32x1x32xf16>, tensor<32x32x32xf16>) -> tensor<32x1x32xf16>
  return %2 : tensor<32x1x32xf16>
}

// Each group takes the decoded matrix of one of its rows.
// CHECK-LABEL: @decoded_columns
//       CHECK:   %[[W:.*]] = arith.sitofp
//       CHECK:   %[[ROW:.*]] = tenon.reduce max
//       CHECK:   %[[EACH:.*]] = tenon.gather %[[W]] [0] at %[[ROW]]
//       CHECK:   %[[T:.*]] = tenon.transpose %[[EACH]] [0, 2, 1]
//       CHECK:   tenon.grouped_matmul %{{.*}}, %[[T]] by
func.func @decoded_columns(%x: tensor<32x64x1xf16>, %w: tensor<4x16x64xi8>, %ids: tensor<32xi64>) -> tensor<32x16x1xf16> {
  %0 = tenon.gather %w [0] at %ids : (tensor<4x16x64xi8>, tensor<32xi64>) -> tensor<32x16x64xi8>
  %1 = arith.sitofp %0 : tensor<32x16x64xi8> to tensor<32x16x64xf16>
  %2 = tenon.batch_matmul %1, %x : (tensor<32x16x64xf16>, tensor<32x64x1xf16>) -> tensor<32x16x1xf16>
  return %2 : tensor<32x16x1xf16>
}

// CHECK-LABEL: @each_row_changes_its_matrix
//   CHECK-NOT:   grouped_matmul
func.func @each_row_changes_its_matrix(%x: tensor<32x1x64xf16>, %w: tensor<4x64x16xf16>, %ids: tensor<32xi64>,
                                       %own: tensor<32xf16>) -> tensor<32x1x16xf16> {
  %0 = tenon.gather %w [0] at %ids : (tensor<4x64x16xf16>, tensor<32xi64>) -> tensor<32x64x16xf16>
  %1 = tenon.broadcast %own [0] : (tensor<32xf16>) -> tensor<32x64x16xf16>
  %2 = arith.mulf %0, %1 : tensor<32x64x16xf16>
  %3 = tenon.batch_matmul %x, %2 : (tensor<32x1x64xf16>, tensor<32x64x16xf16>) -> tensor<32x1x16xf16>
  return %3 : tensor<32x1x16xf16>
}

// CHECK-LABEL: @two_choices
//   CHECK-NOT:   grouped_matmul
func.func @two_choices(%x: tensor<32x1x64xf16>, %w: tensor<4x64x16xf16>, %i: tensor<32xi64>, %j: tensor<32xi64>)
    -> tensor<32x1x16xf16> {
  %0 = tenon.gather %w [0] at %i : (tensor<4x64x16xf16>, tensor<32xi64>) -> tensor<32x64x16xf16>
  %1 = tenon.gather %w [0] at %j : (tensor<4x64x16xf16>, tensor<32xi64>) -> tensor<32x64x16xf16>
  %2 = arith.addf %0, %1 : tensor<32x64x16xf16>
  %3 = tenon.batch_matmul %x, %2 : (tensor<32x1x64xf16>, tensor<32x64x16xf16>) -> tensor<32x1x16xf16>
  return %3 : tensor<32x1x16xf16>
}

// CHECK-LABEL: @few_repeats
//   CHECK-NOT:   grouped_matmul
func.func @few_repeats(%x: tensor<8x1x64xf16>, %w: tensor<128x64x16xf16>, %ids: tensor<8xi64>) -> tensor<8x1x16xf16> {
  %0 = tenon.gather %w [0] at %ids : (tensor<128x64x16xf16>, tensor<8xi64>) -> tensor<8x64x16xf16>
  %1 = tenon.batch_matmul %x, %0 : (tensor<8x1x64xf16>, tensor<8x64x16xf16>) -> tensor<8x1x16xf16>
  return %1 : tensor<8x1x16xf16>
}
