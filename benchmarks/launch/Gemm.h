//===- Gemm.h - c += alpha * a * b, through the C API -----------*- C++ -*-===//
//
// One program will do, since its sizes and strides decide which kernels run.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_BENCHMARKS_LAUNCH_GEMM_H
#define TENON_BENCHMARKS_LAUNCH_GEMM_H

#include "Harness.h"

#include <array>
#include <string_view>

namespace tenon::harness {

inline tenon_program *parseGemm() {
  constexpr std::string_view source = R"(
!half = tensor<?x?xf16>
!single = tensor<?x?xf32>
func.func @gemm(%a: !half, %b: !half, %c: !single, %alpha: f32) -> !single {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %m = tensor.dim %c, %zero : !single
  %n = tensor.dim %c, %one : !single
  %product = tenon.matmul %a, %b : (!half, !half) -> !single
  %alphas = tensor.splat %alpha[%m, %n] : !single
  %scaled = arith.mulf %product, %alphas : !single
  %sum = arith.addf %c, %scaled : !single
  return %sum : !single
})";
  tenon_program *program = nullptr;
  must(tenon_program_parse(source.data(), source.size(), nullptr, &program));
  return program;
}

/// One call. `b` is column-major, like a weight, and `c` row-major.
struct Gemm {
  /// Finds the plan, launches it in place, and releases it.
  void run(tenon_device *device, const tenon_program *program,
           const tenon_launch_options &options) {
    must(tryRun(device, program, options));
  }

  /// Gives the launch's error.
  tenon_error *tryRun(tenon_device *device, const tenon_program *program,
                      const tenon_launch_options &options) {
    constexpr tenon_dtype f16 = {TENON_DTYPE_FLOAT, 16, 1};
    constexpr tenon_dtype f32 = {TENON_DTYPE_FLOAT, 32, 1};
    tenon_location location = tenon_device_get_location(device);
    std::array<int64_t, 2> aShape = {m, k}, bShape = {k, n}, bStrides = {1, k},
                           cShape = {m, n};
    std::array<tenon_tensor, 4> inputs = {
        {{a, location, 2, f16, aShape.data(), aStrides.data()},
         {b, location, 2, f16, bShape.data(), bStrides.data()},
         {c, location, 2, f32, cShape.data()},
         {&alpha, {TENON_LOCATION_HOST, 0}, 0, f32}}};
    const tenon_tensor *output = &inputs[2];
    tenon_in_place inPlace = {.output = 0, .input = 2};
    tenon_plan_options planOptions = {sizeof planOptions, &inPlace, 1};

    tenon_plan *plan = nullptr;
    must(tenon_plan_create(device, program, inputs.data(), inputs.size(),
                           output, 1, &planOptions, &plan));
    tenon_error *error = tenon_plan_launch(plan, inputs.data(), inputs.size(),
                                           output, 1, &options);
    if (schedule)
      *schedule = tenon_internal_get_kernel(plan, 0).schedule;
    tenon_plan_release(plan);
    return error;
  }

  int64_t m, n, k;
  std::array<int64_t, 2> aStrides;
  void *a, *b, *c;
  float alpha = 1;
  std::string *schedule = nullptr; ///< If given, gets the first kernel's.
};

/// Enough for each product of these programs.
constexpr size_t workspaceBytes = 16 << 20;

} // namespace tenon::harness

#endif // TENON_BENCHMARKS_LAUNCH_GEMM_H
