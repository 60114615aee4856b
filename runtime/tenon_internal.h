/*===- tenon_internal.h - What Tenon's own tools need -------------*- C -*-===*\
|*
|* Exported so that tenon-run, the Python binding and the tests share the one
|* copy of LLVM in libtenon.so. Not installed, and free to change. The
|* conventions are those of tenon.h.
|*
\*===----------------------------------------------------------------------===*/

#ifndef TENON_RUNTIME_TENON_INTERNAL_H
#define TENON_RUNTIME_TENON_INTERNAL_H

/* NOLINTBEGIN(readability-identifier-naming, modernize-*) */

#include "tenon/tenon.h"

#ifdef __cplusplus
extern "C" {
#endif

/** Such as "0.1.0". */
TENON_API const char *tenon_internal_get_version(void);

/** Adds a folder in which to look for the vendors' Python wheels. */
TENON_API tenon_error *tenon_internal_add_package_folder(const char *folder);

/*===-- Devices -----------------------------------------------------------===*/

/** Like tenon_device_open, but a simulator runs in its checked mode. */
TENON_API tenon_error *tenon_internal_open_checked(const char *name,
                                                   tenon_device **device);

/** Opens a device that compiles for `arch`, such as "sm_90", and cannot launch.
 * It plans for tensors on the host. */
TENON_API tenon_error *tenon_internal_open_target(const char *arch,
                                                  tenon_device **device);

/** The same, but the image of each kernel is its assembly. */
TENON_API tenon_error *
tenon_internal_open_assembly_target(const char *arch, tenon_device **device);

/** Is told of each kernel that a rigged device launches, and returns its
 * seconds. `output` is the call's first, which it may spoil, or null during a
 * timing. */
typedef double (*tenon_internal_rig)(int threads, void *output);

/** Opens a simulator that can be tuned for, by the times that `rig` makes up.
 */
TENON_API tenon_error *tenon_internal_open_rigged(tenon_internal_rig rig,
                                                  tenon_device **device);

/** The chip that the device has or simulates, such as "sm_90". It may have
 * feature suffixes, and lives as long as the device. */
TENON_API const char *tenon_internal_get_arch(const tenon_device *device);

/** Fails, saying why, if the device will not use the folder of its disk cache.
 */
TENON_API tenon_error *
tenon_internal_check_cache_folder(const tenon_device *device);

/** Allocates memory at the device's location, aligned to 256 bytes. */
TENON_API tenon_error *tenon_internal_allocate(tenon_device *device,
                                               size_t bytes, void **memory);

TENON_API void tenon_internal_free(tenon_device *device, void *memory);

/** Waits for the default stream, then copies between any two of the host and
 * the device, and waits for the copy. */
TENON_API tenon_error *tenon_internal_copy(tenon_device *device, void *to,
                                           const void *from, size_t bytes);

/** Calls `release(object)` once: now, unless `stream` is being captured, and
 * else when its graph can no longer run. That may be on any thread, which must
 * not call Tenon or the GPU's driver. */
TENON_API tenon_error *tenon_internal_keep_with_graph(tenon_device *device,
                                                      void *stream,
                                                      void *object,
                                                      void (*release)(void *));

/** Captures in a graph what `enqueue` launches on the stream that it is given,
 * and measures the median of several replays. Needs a GPU. */
TENON_API tenon_error *
tenon_internal_time(tenon_device *device,
                    tenon_error *(*enqueue)(void *context, void *stream),
                    void *context, double *seconds);

/*===-- Programs ----------------------------------------------------------===*/

/** Makes a new program like `program`, whose kernels all take the attribute
 * `schedule` (unless it is null or empty) and, with `wide_index`, index with 64
 * bits. `early_loads` is a tenon::EarlyLoads. */
TENON_API tenon_error *tenon_internal_override(const tenon_program *program,
                                               const char *schedule,
                                               bool wide_index,
                                               uint8_t early_loads,
                                               tenon_program **overridden);

/** Passes `take` the JSON of tenon::survey. A `card` has the units, the bytes
 * of L2 and the GB/s to assume, each 0 for the device's own. */
TENON_API tenon_error *
tenon_internal_survey(const tenon_device *device, const tenon_program *program,
                      const tenon_tensor *inputs, size_t input_count,
                      const char *schedules, const int card[3],
                      void (*take)(void *context, const char *json),
                      void *context);

/** Writes the reference evaluator's results for `inputs` to `outputs`, which
 * are dense and 16-byte aligned. All are on the host. */
TENON_API tenon_error *tenon_internal_evaluate(const tenon_program *program,
                                               const tenon_tensor *inputs,
                                               size_t input_count,
                                               const tenon_tensor *outputs,
                                               size_t output_count);

/** What a comparison found, if no element was out of tolerance. */
typedef struct tenon_internal_comparison {
  double max_error;     /**< The largest absolute difference. */
  int64_t undetermined; /**< Elements that the program leaves open. */
  /** Null, or why a wrong output would have passed too. Release it. */
  tenon_error *blindness;
} tenon_internal_comparison;

/** Compares `outputs` with the reference evaluator's results for `inputs`; all
 * are on the host, with any strides. Fails, naming the element, if one is out
 * of tolerance. */
TENON_API tenon_error *
tenon_internal_check(const tenon_program *program, const tenon_tensor *inputs,
                     size_t input_count, const tenon_tensor *outputs,
                     size_t output_count, tenon_internal_comparison *outcome);

/** Compares the reference evaluator's results for two programs on `inputs`,
 * which are on the host, and fails as tenon_internal_check does. For inputs
 * that are `edges`, `program` may settle what `other` leaves open, and the two
 * may differ in whether a sum of infinities cancels. */
TENON_API tenon_error *
tenon_internal_compare(const tenon_program *program, const tenon_program *other,
                       const tenon_tensor *inputs, size_t input_count,
                       bool edges, tenon_internal_comparison *outcome);

/*===-- Plans -------------------------------------------------------------===*/

/** tenon_plan_launch, during which a simulator calls `is_interrupted` some 20
 * times a second. Once that is true it fails, with the outputs half written. */
TENON_API tenon_error *
tenon_internal_launch(const tenon_plan *plan, const tenon_tensor *inputs,
                      size_t input_count, const tenon_tensor *outputs,
                      size_t output_count, const tenon_launch_options *options,
                      bool (*is_interrupted)(void));

/** One kernel launch of a plan. Its pointers live as long as the plan. */
typedef struct tenon_internal_kernel {
  const char *name;
  const char *schedule;
  int64_t grid[2];
  int32_t threads;
  int64_t bytes_moved;
  int64_t flops;
  /** What the driver loads: PTX for NVIDIA. Two plans of a device share a
   * kernel exactly when these pointers are equal. */
  const char *image;
  size_t image_size;
} tenon_internal_kernel;

TENON_API size_t tenon_internal_get_kernel_count(const tenon_plan *plan);

/** `index` must be less than the count. */
TENON_API tenon_internal_kernel
tenon_internal_get_kernel(const tenon_plan *plan, size_t index);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(readability-identifier-naming, modernize-*) */

#endif /* TENON_RUNTIME_TENON_INTERNAL_H */
