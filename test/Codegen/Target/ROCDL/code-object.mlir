// What HIP reads when it loads a kernel.

// DEFINE: %{id} =
// DEFINE: %{wave} = 64
// DEFINE: %{check} = tenon-run %s --input 2 --input 0.5 --input 1 --input 0.25 --input 4096xf32 \
// DEFINE:     --target %{id} --emit binary -o %t \
// DEFINE:   && llvm-readelf --file-header --dyn-symbols --notes %t \
// DEFINE:   | FileCheck %s -DID=%{id} -DWAVE=%{wave} --implicit-check-not=UND --implicit-check-not=hidden_

// REDEFINE: %{id} = gfx906
// RUN: %{check}
// REDEFINE: %{id} = gfx908
// RUN: %{check}
// REDEFINE: %{id} = gfx90a
// RUN: %{check}
// REDEFINE: %{id} = gfx942
// RUN: %{check}
// REDEFINE: %{id} = gfx950
// RUN: %{check}
// REDEFINE: %{id} = gfx90a:sramecc+:xnack-
// RUN: %{check}
// RUN: llvm-readelf --file-header %t | FileCheck %s --check-prefix=FLAGS
// FLAGS: Flags: {{.*}}, gfx90a, xnack-, sramecc+
// REDEFINE: %{id} = gfx942:xnack+
// RUN: %{check}

// REDEFINE: %{wave} = 32
// REDEFINE: %{id} = gfx1100
// RUN: %{check}
// REDEFINE: %{id} = gfx1201
// RUN: %{check}

// ELF's ABI version 3 is version 5 of the code object format.
//      CHECK: OS/ABI: AMDGPU - HSA
// CHECK-NEXT: ABI Version: 3
// CHECK-NEXT: Type: DYN

// Only the null symbol is undefined.
//      CHECK: 0: 0000000000000000 0 NOTYPE LOCAL DEFAULT UND{{ *$}}
//  CHECK-DAG: FUNC GLOBAL {{.*}} tenon_map_addf_mulf_select_f32{{$}}
//  CHECK-DAG: OBJECT GLOBAL {{.*}} tenon_map_addf_mulf_select_f32.kd

// Each argument has its natural alignment: the tensor, the scalars in the
// order that the kernel takes them, the result, and a size.
//      CHECK: .args:
//      CHECK: .offset: 0
// CHECK-NEXT: .size: 8
// CHECK-NEXT: .value_kind: global_buffer
// CHECK-NEXT: .offset: 8
// CHECK-NEXT: .size: 1
//      CHECK: .offset: 16
// CHECK-NEXT: .size: 8
//      CHECK: .offset: 24
// CHECK-NEXT: .size: 1
//      CHECK: .offset: 26
// CHECK-NEXT: .size: 2
//      CHECK: .offset: 32
// CHECK-NEXT: .size: 8
// CHECK-NEXT: .value_kind: global_buffer
// CHECK-NEXT: .offset: 40
// CHECK-NEXT: .size: 4

//      CHECK: .group_segment_fixed_size: 0
//      CHECK: .kernarg_segment_size: 44
//      CHECK: .max_flat_workgroup_size: [[#THREADS:]]
//      CHECK: .private_segment_fixed_size: 0
// CHECK-NEXT: .reqd_workgroup_size:
// CHECK-NEXT: - [[#THREADS]]
//      CHECK: .uses_dynamic_stack: false
//      CHECK: .wavefront_size: [[WAVE]]
//      CHECK: amdhsa.target: {{'?}}amdgcn-amd-amdhsa--[[ID]]{{'?$}}

func.func @main(%byte: i8, %half: f16, %flag: i1, %double: f64, %x: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %a = arith.sitofp %byte : i8 to f32
  %b = arith.extf %half : f16 to f32
  %c = arith.truncf %double : f64 to f32
  %sum = arith.addf %a, %b : f32
  %chosen = arith.select %flag, %sum, %c : f32
  %scale = tensor.splat %chosen[%n] : tensor<?xf32>
  %y = arith.mulf %x, %scale : tensor<?xf32>
  return %y : tensor<?xf32>
}
