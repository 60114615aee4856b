/* What a program compiled against release 0.1 relies on. */

#include <tenon/tenon.h>

#define CONSTANT(name, value) _Static_assert(name == value, #name)
#define FIELD(type, name, offset, size)                                        \
  _Static_assert(offsetof(type, name) == offset &&                             \
                     sizeof(((type *)0)->name) == size,                        \
                 #name)

CONSTANT(TENON_ERROR_INVALID_PROGRAM, 1);
CONSTANT(TENON_ERROR_INVALID_ARGUMENT, 2);
CONSTANT(TENON_ERROR_UNSUPPORTED, 3);
CONSTANT(TENON_ERROR_DEVICE, 4);
CONSTANT(TENON_ERROR_OUT_OF_MEMORY, 5);
CONSTANT(TENON_ERROR_INTERNAL, 6);
CONSTANT(TENON_ERROR_NOT_CACHED, 7);
CONSTANT(TENON_LOCATION_HOST, 1);
CONSTANT(TENON_LOCATION_CUDA, 2);
CONSTANT(TENON_LOCATION_HIP, 10);
CONSTANT(TENON_DTYPE_INT, 0);
CONSTANT(TENON_DTYPE_UINT, 1);
CONSTANT(TENON_DTYPE_FLOAT, 2);
CONSTANT(TENON_DTYPE_BFLOAT, 4);
CONSTANT(TENON_DTYPE_BOOL, 6);
CONSTANT(TENON_PRECISION_DEFAULT, 0);
CONSTANT(TENON_PRECISION_EXACT, 1);
CONSTANT(TENON_PRECISION_TF32, 2);
CONSTANT(TENON_PARAMETER_TENSOR, 0);
CONSTANT(TENON_PARAMETER_SCALAR, 1);
CONSTANT(TENON_PARAMETER_INDEX, 2);
CONSTANT(TENON_DYNAMIC_SIZE, -1);

FIELD(tenon_location, type, 0, 4);
FIELD(tenon_location, id, 4, 4);
FIELD(tenon_dtype, code, 0, 1);
FIELD(tenon_dtype, bits, 1, 1);
FIELD(tenon_dtype, lanes, 2, 2);
FIELD(tenon_tensor, data, 0, 8);
FIELD(tenon_tensor, location, 8, 8);
FIELD(tenon_tensor, ndim, 16, 4);
FIELD(tenon_tensor, dtype, 20, 4);
FIELD(tenon_tensor, shape, 24, 8);
FIELD(tenon_tensor, strides, 32, 8);
FIELD(tenon_tensor, byte_offset, 40, 8);
FIELD(tenon_device_options, struct_size, 0, 8);
FIELD(tenon_device_options, cache_dir, 8, 8);
FIELD(tenon_device_options, disk_cache_bytes, 16, 8);
FIELD(tenon_device_options, memory_cache_bytes, 24, 8);
FIELD(tenon_cache_stats, struct_size, 0, 8);
FIELD(tenon_cache_stats, memory_hits, 8, 8);
FIELD(tenon_cache_stats, disk_hits, 16, 8);
FIELD(tenon_cache_stats, misses, 24, 8);
FIELD(tenon_cache_stats, kernels_compiled, 32, 8);
FIELD(tenon_cache_stats, evictions, 40, 8);
FIELD(tenon_cache_stats, memory_bytes, 48, 8);
FIELD(tenon_cache_stats, disk_faults, 56, 8);
FIELD(tenon_cache_stats, first_disk_fault, 64, 8);
FIELD(tenon_program_options, struct_size, 0, 8);
FIELD(tenon_program_options, source_name, 8, 8);
FIELD(tenon_program_options, precision, 16, 4);
FIELD(tenon_program_options, entry, 24, 8);
FIELD(tenon_parameter, kind, 0, 4);
FIELD(tenon_parameter, dtype, 4, 4);
FIELD(tenon_parameter, ndim, 8, 4);
FIELD(tenon_parameter, shape, 16, 8);
FIELD(tenon_estimate, struct_size, 0, 8);
FIELD(tenon_estimate, kernel_count, 8, 8);
FIELD(tenon_estimate, bytes_moved, 16, 8);
FIELD(tenon_estimate, flops, 24, 8);
FIELD(tenon_estimate, microseconds, 32, 8);
FIELD(tenon_in_place, output, 0, 8);
FIELD(tenon_in_place, input, 8, 8);
FIELD(tenon_tuning_progress, fraction, 0, 8);
FIELD(tenon_tuning_progress, schedules_tried, 8, 8);
FIELD(tenon_tuning_progress, schedules_rejected, 16, 8);
FIELD(tenon_tuning_progress, initial_microseconds, 24, 8);
FIELD(tenon_tuning_progress, best_microseconds, 32, 8);
FIELD(tenon_plan_options, struct_size, 0, 8);
FIELD(tenon_plan_options, in_place, 8, 8);
FIELD(tenon_plan_options, in_place_count, 16, 8);
FIELD(tenon_plan_options, tune, 24, 1);
FIELD(tenon_plan_options, tuning_context, 40, 8);
FIELD(tenon_launch_options, struct_size, 0, 8);
FIELD(tenon_launch_options, stream, 8, 8);
FIELD(tenon_launch_options, workspace, 16, 8);
FIELD(tenon_launch_options, workspace_size, 24, 8);
FIELD(tenon_launch_options, overlap_previous, 32, 1);

/* These are passed in arrays or by value, so they cannot grow. */
CONSTANT(sizeof(tenon_location), 8);
CONSTANT(sizeof(tenon_dtype), 4);
CONSTANT(sizeof(tenon_tensor), 48);
CONSTANT(sizeof(tenon_in_place), 16);

tenon_error_code tenon_error_get_code(const tenon_error *error);
const char *tenon_error_get_message(const tenon_error *error);
const char *tenon_error_get_reproducer(const tenon_error *error);
void tenon_error_release(tenon_error *error);
tenon_error *tenon_device_open(const char *name,
                               const tenon_device_options *options,
                               tenon_device **device);
const char *tenon_device_get_name(const tenon_device *device);
tenon_location tenon_device_get_location(const tenon_device *device);
tenon_error *tenon_device_query_cache(const tenon_device *device,
                                      tenon_cache_stats *stats);
void tenon_device_allow_compiles(tenon_device *device, bool allow);
void tenon_device_release(tenon_device *device);
tenon_error *tenon_program_parse(const void *source, size_t size,
                                 const tenon_program_options *options,
                                 tenon_program **program);
size_t tenon_program_get_input_count(const tenon_program *program);
const tenon_parameter *tenon_program_get_input(const tenon_program *program,
                                               size_t index);
size_t tenon_program_get_output_count(const tenon_program *program);
void tenon_program_release(tenon_program *program);
tenon_error *
tenon_program_estimate(const tenon_device *device, const tenon_program *program,
                       const tenon_tensor *inputs, size_t input_count,
                       const tenon_tensor *outputs, size_t output_count,
                       tenon_estimate *estimate);
tenon_error *tenon_plan_create(tenon_device *device,
                               const tenon_program *program,
                               const tenon_tensor *inputs, size_t input_count,
                               const tenon_tensor *outputs, size_t output_count,
                               const tenon_plan_options *options,
                               tenon_plan **plan);
const tenon_tensor *tenon_plan_get_output(const tenon_plan *plan, size_t index);
size_t tenon_plan_get_workspace_size(const tenon_plan *plan);
const char *tenon_plan_get_explanation(const tenon_plan *plan);
tenon_error *tenon_plan_launch(const tenon_plan *plan,
                               const tenon_tensor *inputs, size_t input_count,
                               const tenon_tensor *outputs, size_t output_count,
                               const tenon_launch_options *options);
void tenon_plan_release(tenon_plan *plan);
