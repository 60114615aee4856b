//===- Client.h - A user of the C API, for the tests of caches --*- C++ -*-===//

#ifndef TENON_TEST_CACHE_CLIENT_H
#define TENON_TEST_CACHE_CLIENT_H

#include "tenon_internal.h"

#include <array>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <string>
#include <vector>

#define EXPECT(...)                                                            \
  expect(static_cast<bool>(__VA_ARGS__), #__VA_ARGS__, __LINE__)

inline void expect(bool holds, const char *what, int line) {
  if (holds)
    return;
  std::fprintf(stderr, "line %d: expected %s\n", line, what);
  std::_Exit(1);
}

inline void must(tenon_error *error) {
  if (!error)
    return;
  std::fprintf(stderr, "error: %s\n", tenon_error_get_message(error));
  std::_Exit(1);
}

inline bool contains(const char *text, const char *part) {
  return text && std::string_view(text).find(part) != std::string_view::npos;
}

using Program = std::shared_ptr<tenon_program>;
using Plan = std::shared_ptr<tenon_plan>;

inline Program parse(const std::string &text,
                     tenon_program_options options = {}) {
  options.struct_size = sizeof options;
  tenon_program *program = nullptr;
  must(tenon_program_parse(text.data(), text.size(), &options, &program));
  return {program, tenon_program_release};
}

/// A dense matrix of f32 that holds small integers.
struct Matrix {
  Matrix(int64_t rows, int64_t columns)
      : shape{rows, columns}, elements(rows * columns) {
    for (size_t index = 0; index < elements.size(); ++index)
      elements[index] = static_cast<float>(index % 5);
  }

  tenon_tensor view() const {
    return {.data = const_cast<float *>(elements.data()),
            .location = {TENON_LOCATION_HOST, 0},
            .ndim = 2,
            .dtype = {TENON_DTYPE_FLOAT, 32, 1},
            .shape = shape.data()};
  }

  std::array<int64_t, 2> shape;
  std::vector<float> elements;
};

/// A device of its own, whose memory holds nothing at first.
class Client {
public:
  explicit Client(tenon_device *device)
      : device(device, tenon_device_release) {}

  explicit Client(tenon_device_options options = {}, const char *name = "sim") {
    options.struct_size = sizeof options;
    tenon_device *opened = nullptr;
    must(tenon_device_open(name, &options, &opened));
    device.reset(opened, tenon_device_release);
  }

  static Client forTarget(const char *arch) {
    tenon_device *opened = nullptr;
    must(tenon_internal_open_target(arch, &opened));
    return Client(opened);
  }

  tenon_error *tryPlan(const Program &program, const tenon_tensor &input,
                       Plan &plan) const {
    tenon_plan *created = nullptr;
    tenon_error *error =
        tenon_plan_create(device.get(), program.get(), &input, 1, nullptr, 0,
                          &planOptions, &created);
    plan.reset(created, tenon_plan_release);
    return error;
  }

  Plan plan(const Program &program, const tenon_tensor &input) const {
    Plan plan;
    must(tryPlan(program, input, plan));
    return plan;
  }

  /// Whether planning fails with `code`, and a message that has `text`.
  bool refuses(const Program &program, const tenon_tensor &input,
               tenon_error_code code, const char *text) const {
    Plan plan;
    std::shared_ptr<tenon_error> error(tryPlan(program, input, plan),
                                       tenon_error_release);
    return error && tenon_error_get_code(error.get()) == code &&
           contains(tenon_error_get_message(error.get()), text);
  }

  /// Launches `plan`, and compares its result with the reference evaluator's.
  static void check(const Program &program, const Plan &plan,
                    const tenon_tensor &input) {
    tenon_tensor output = *tenon_plan_get_output(plan.get(), 0);
    std::vector<float> result(std::reduce(
        output.shape, output.shape + output.ndim, 1, std::multiplies()));
    output.data = result.data();
    std::vector<char> workspace(tenon_plan_get_workspace_size(plan.get()));
    tenon_launch_options options = {.struct_size = sizeof options,
                                    .workspace = workspace.data(),
                                    .workspace_size = workspace.size()};
    must(tenon_plan_launch(plan.get(), &input, 1, &output, 1, &options));
    tenon_internal_comparison outcome = {.max_error = 1};
    must(tenon_internal_check(program.get(), &input, 1, &output, 1, &outcome));
    tenon_error_release(outcome.blindness);
    EXPECT(outcome.max_error == 0);
  }

  /// Plans and checks. Returns the counters afterwards.
  tenon_cache_stats run(const Program &program,
                        const Matrix &input = {3, 40}) const {
    check(program, plan(program, input.view()), input.view());
    return getStats();
  }

  tenon_cache_stats getStats() const {
    tenon_cache_stats stats = {sizeof stats};
    must(tenon_device_query_cache(device.get(), &stats));
    return stats;
  }

  bool hadFault(const char *text) const {
    return contains(getStats().first_disk_fault, text);
  }

  void allowCompiles(bool allow) const {
    tenon_device_allow_compiles(device.get(), allow);
  }

  tenon_plan_options planOptions = {sizeof planOptions};

private:
  std::shared_ptr<tenon_device> device;
};

#endif // TENON_TEST_CACHE_CLIENT_H
