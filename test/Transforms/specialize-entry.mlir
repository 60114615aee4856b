// RUN: tenon-opt %s --tenon-specialize='entry=second inputs=1x8' | FileCheck %s
// RUN: not tenon-opt %s --tenon-specialize='entry=third inputs=1x8' 2>&1 \
// RUN:   | FileCheck %s --check-prefix=ABSENT

// ABSENT: error: there is no function 'third' to specialize
// ABSENT-NOT: error:

// CHECK: @first(%arg0: tensor<?xf32>) ->
func.func @first(%x: tensor<?xf32>) -> tensor<?xf32> {
  return %x : tensor<?xf32>
}

// CHECK: @second(%arg0: tensor<1x8xf32> {tenon.layout
func.func @second(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  return %x : tensor<?x?xf32>
}
