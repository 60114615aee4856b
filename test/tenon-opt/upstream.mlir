// Upstream's passes run beside Tenon's, and what they make is still a program.
// RUN: tenon-opt %s --inline --symbol-dce --linalg-generalize-named-ops \
// RUN:   --linalg-fuse-elementwise-ops --canonicalize -o %t
// RUN: FileCheck %s < %t
// RUN: tenon-run %t --against %s --input 5x33xf32 --input 33xf32

// The others run too, and tenon-opt reads what they write.
// RUN: tenon-opt %s --linalg-fold-unit-extent-dims --sccp --remove-dead-values \
// RUN:   --convert-elementwise-to-linalg --linalg-specialize-generic-ops \
// RUN:   --linalg-block-pack-matmul --loop-invariant-subset-hoisting | tenon-opt

func.func private @product(%a: tensor<?x?xf32>, %x: tensor<?xf32>) -> tensor<?xf32> {
  %y = tenon.matvec %a, %x : (tensor<?x?xf32>, tensor<?xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}

//   CHECK-NOT: @product
// CHECK-LABEL: @main
//       CHECK:   tenon.matvec
//       CHECK:   linalg.generic
//  CHECK-NEXT:   ^bb0
//  CHECK-NEXT:     arith.mulf
//  CHECK-NEXT:     arith.addf
func.func @main(%a: tensor<?x?xf32>, %x: tensor<?xf32>) -> tensor<?xf32> {
  %y = call @product(%a, %x) : (tensor<?x?xf32>, tensor<?xf32>) -> tensor<?xf32>
  %s = linalg.mul ins(%y, %y : tensor<?xf32>, tensor<?xf32>)
                  outs(%y : tensor<?xf32>) -> tensor<?xf32>
  %z = linalg.add ins(%s, %y : tensor<?xf32>, tensor<?xf32>)
                  outs(%y : tensor<?xf32>) -> tensor<?xf32>
  return %z : tensor<?xf32>
}
