// DEFINE: %{opt} = tenon-opt %s --tenon-prepare --tenon-specialize --tenon-form-kernels --tenon-place-updates
// RUN: %{opt} --tenon-overlap-kernels | FileCheck %s
// RUN: %{opt} --tenon-overlap-kernels=early-loads=none | FileCheck %s --check-prefix=OFF
// RUN: %{opt} --tenon-overlap-kernels=target=sm_89 | FileCheck %s --check-prefix=OFF

// OFF-NOT: settled =

!m = tensor<64x64xf32>
!v = tensor<64xf32>

// The first kernel has only what is declared. Later ones have every input but
// %state, which the call replaces.
// CHECK: tenon.kernel(%arg0, %arg3) {{.*}} attributes {settled = array<i32: 0>}
// CHECK: tenon.kernel(%arg1, %{{[0-9]+}}) {{.*}} attributes {settled = array<i32: 0>}
// CHECK: tenon.kernel(%arg2, %{{[0-9]+}}) {{.*}}>] : (
// CHECK: tenon.kernel(%arg1, %{{[0-9]+}}) {{.*}} attributes {settled = array<i32: 0>}
// CHECK: tenon.kernel(%arg1) {{.*}} attributes {settled = array<i32: 0>}
func.func @chain(%first: !m {tenon.settled}, %w: !m, %state: !m, %x: !v)
    -> (!v, !m {tenon.in_place = 2}) {
  %0 = tenon.matvec %first, %x : (!m, !v) -> !v
  %1 = tenon.matvec %w, %0 : (!m, !v) -> !v
  %2 = tenon.matvec %state, %1 : (!m, !v) -> !v
  %3 = tenon.matvec %w, %2 : (!m, !v) -> !v
  %new = arith.negf %w : !m
  return %3, %new : !v, !m
}
