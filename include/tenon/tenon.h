/*===- tenon.h - The C API of Tenon -------------------------------*- C -*-===*\
|*
|* Open a device, parse a program, get the plan for some tensors, launch it.
|*
|* A function that can fail returns null on success and otherwise an error,
|* which the caller releases; its out-parameters are then left alone. The
|* library never prints or aborts, and keeps no pointer that it was passed.
|*
|* Handles may be released in any order, and releasing null does nothing. The
|* tenon_*_get_* functions need a valid handle.
|*
|* An options struct starts with its own size, so that later releases can add
|* fields. Zero is every other field's default, and a null pointer to the struct
|* means all defaults.
|*
\*===----------------------------------------------------------------------===*/

#ifndef TENON_TENON_H
#define TENON_TENON_H

/* NOLINTBEGIN(readability-identifier-naming, modernize-*, performance-*) */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TENON_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/*===-- Errors ------------------------------------------------------------===*/

typedef enum tenon_error_code {
  TENON_ERROR_INVALID_PROGRAM = 1,  /**< The IR does not parse or verify. */
  TENON_ERROR_INVALID_ARGUMENT = 2, /**< Wrong tensors, names or options. */
  TENON_ERROR_UNSUPPORTED = 3,      /**< Beyond Tenon, or this host. */
  TENON_ERROR_DEVICE = 4,           /**< No such device, or a driver fault. */
  TENON_ERROR_OUT_OF_MEMORY = 5,    /**< On the host. */
  TENON_ERROR_INTERNAL = 6,         /**< A fault in Tenon. */
  TENON_ERROR_NOT_CACHED = 7        /**< See tenon_device_allow_compiles. */
} tenon_error_code;

/** Why a call failed. Immutable; lives until it is released. */
typedef struct tenon_error tenon_error;

TENON_API tenon_error_code tenon_error_get_code(const tenon_error *error);

/** The diagnostics, in UTF-8. They live as long as the error. */
TENON_API const char *tenon_error_get_message(const tenon_error *error);

/** If compiling a plan failed, MLIR text on which `tenon-opt --run-reproducer`
 * repeats that compilation; otherwise null. It lives as long as the error. */
TENON_API const char *tenon_error_get_reproducer(const tenon_error *error);

TENON_API void tenon_error_release(tenon_error *error);

/*===-- Tensors -----------------------------------------------------------===*/

/** Values of tenon_location.type; they are DLPack's. */
enum {
  TENON_LOCATION_HOST = 1,
  TENON_LOCATION_CUDA = 2,
  TENON_LOCATION_HIP = 10
};

/** Where memory is. Laid out like DLDevice. */
typedef struct tenon_location {
  int32_t type;
  int32_t id; /**< The GPU's ordinal; 0 for the host. */
} tenon_location;

/** Values of tenon_dtype.code; they are DLPack's. */
enum {
  TENON_DTYPE_INT = 0,
  TENON_DTYPE_UINT = 1, /**< Refused if the program reads it as signed. */
  TENON_DTYPE_FLOAT = 2,
  TENON_DTYPE_BFLOAT = 4,
  TENON_DTYPE_BOOL = 6, /**< Has 8 bits, and binds to i1. */
  TENON_DTYPE_FLOAT8_E4M3FN = 10,
  TENON_DTYPE_FLOAT8_E4M3FNUZ = 11,
  TENON_DTYPE_FLOAT8_E5M2 = 12,
  TENON_DTYPE_FLOAT8_E5M2FNUZ = 13,
  TENON_DTYPE_FLOAT8_E8M0FNU = 14
};

/** An element type. Laid out like DLDataType. */
typedef struct tenon_dtype {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes; /**< Always 1. */
} tenon_dtype;

/** A view of the caller's memory. Laid out like DLTensor.
 *
 * A scalar argument is a tensor of rank 0 on the host, whatever the device, and
 * is read before the call returns. An `index` argument is a 64-bit integer. */
typedef struct tenon_tensor {
  void *data;
  tenon_location location;
  int32_t ndim;
  tenon_dtype dtype;
  const int64_t *shape;
  const int64_t *strides; /**< In elements; null for dense row-major. */
  uint64_t byte_offset;   /**< From `data` to the element at index 0. */
} tenon_tensor;

/*===-- Devices -----------------------------------------------------------===*/

/** A GPU or a simulator, with the kernels compiled for it so far. Any number of
 * threads may use it at once. Its plans keep it alive. */
typedef struct tenon_device tenon_device;

typedef struct tenon_device_options {
  size_t struct_size;
  /** The folder of the disk cache, or "off" for none. If null or empty, it is
   * $TENON_CACHE_DIR, else $XDG_CACHE_HOME/tenon, else ~/.cache/tenon. */
  const char *cache_dir;
  /** What each cache may hold; 0 means 256 MiB. */
  uint64_t disk_cache_bytes;
  uint64_t memory_cache_bytes;
} tenon_device_options;

/** Opens "cuda[:N]", "hip[:N]", "sim[:ARCH]" or "auto", which is the first GPU
 * that Tenon supports or, if there is none, the simulator. */
TENON_API tenon_error *tenon_device_open(const char *name,
                                         const tenon_device_options *options,
                                         tenon_device **device);

/** The full name, such as "cuda:0" or "sim:sm_90". Lives as long as the handle.
 */
TENON_API const char *tenon_device_get_name(const tenon_device *device);

/** Where the device's tensors must be: on the host for a simulator. */
TENON_API tenon_location tenon_device_get_location(const tenon_device *device);

/** What a device's caches have done since it was opened. Later releases may
 * append fields. */
typedef struct tenon_cache_stats {
  size_t struct_size; /**< Set by the caller. */
  /** Plans whose kernels were loaded already, were read from disk, and needed
   * the compiler. A miss compiles only the kernels that neither cache has. */
  uint64_t memory_hits;
  uint64_t disk_hits;
  uint64_t misses;
  uint64_t kernels_compiled;
  uint64_t evictions;    /**< Classes of launches dropped from memory. */
  uint64_t memory_bytes; /**< What counts against `memory_cache_bytes` now. */
  /** Reads and writes of the disk cache that failed, and why the first did.
   * That text lives as long as the handle, and is null if there is none. */
  uint64_t disk_faults;
  const char *first_disk_fault;
} tenon_cache_stats;

TENON_API tenon_error *tenon_device_query_cache(const tenon_device *device,
                                                tenon_cache_stats *stats);

/** While compiles are not allowed, a miss fails with TENON_ERROR_NOT_CACHED and
 * nothing is evicted from memory. A new device allows them. */
TENON_API void tenon_device_allow_compiles(tenon_device *device, bool allow);

TENON_API void tenon_device_release(tenon_device *device);

/*===-- Programs ----------------------------------------------------------===*/

/** A parsed function, tied to no device. Immutable, so any number of threads
 * may use it at once. */
typedef struct tenon_program tenon_program;

typedef enum tenon_precision {
  /** Round once, after a sum and the arithmetic on it. */
  TENON_PRECISION_DEFAULT = 0,
  /** Round wherever the types say so. */
  TENON_PRECISION_EXACT = 1,
  /** Like the default, but a contraction that sums in f32 may round its factors
   * to TF32's 11 significant bits. */
  TENON_PRECISION_TF32 = 2
} tenon_precision;

typedef struct tenon_program_options {
  size_t struct_size;
  const char *source_name; /**< What diagnostics call the source. */
  int32_t precision;       /**< A tenon_precision. */
  /** The name of the function. Null stands for the source's only function, or
   * else its only public one. */
  const char *entry;
  /** The indices of tensor inputs that are settled: at each launch, the kernel
   * before it on the stream does not write them, nor does any that this one may
   * overlap. With `overlap_previous`, they are read while that kernel runs. */
  const size_t *settled_inputs;
  size_t settled_input_count;
  /** Makes each result's bits depend only on the values that it is computed
   * from, and not on the number of rows, the layout or any tuning. */
  bool batch_invariant;
} tenon_program_options;

/** Takes one function from `size` bytes of MLIR text or bytecode. */
TENON_API tenon_error *tenon_program_parse(const void *source, size_t size,
                                           const tenon_program_options *options,
                                           tenon_program **program);

typedef enum tenon_parameter_kind {
  TENON_PARAMETER_TENSOR = 0,
  TENON_PARAMETER_SCALAR = 1, /**< May differ at each launch of a plan. */
  TENON_PARAMETER_INDEX = 2   /**< Fixed by the plan, like a size. */
} tenon_parameter_kind;

/** A `?` in tenon_parameter.shape. */
enum { TENON_DYNAMIC_SIZE = -1 };

/** The declared type of an input. Owned by its program; later releases may
 * append fields. */
typedef struct tenon_parameter {
  tenon_parameter_kind kind;
  tenon_dtype dtype;
  int32_t ndim;
  const int64_t *shape;
} tenon_parameter;

TENON_API size_t tenon_program_get_input_count(const tenon_program *program);

/** Null if `index` is out of range. */
TENON_API const tenon_parameter *
tenon_program_get_input(const tenon_program *program, size_t index);

TENON_API size_t tenon_program_get_output_count(const tenon_program *program);

/** The input that the program declares `output` to replace, or -1 if there is
 * none. Each launch must give the two the very same memory. */
TENON_API ptrdiff_t
tenon_program_get_replaced_input(const tenon_program *program, size_t output);

TENON_API void tenon_program_release(tenon_program *program);

/*===-- Estimates ---------------------------------------------------------===*/

/** What one launch would cost. Later releases may append fields. */
typedef struct tenon_estimate {
  size_t struct_size; /**< Set by the caller. */
  size_t kernel_count;
  /** Each tensor counts once for each kernel that reads or writes it. */
  uint64_t bytes_moved;
  uint64_t flops;      /**< Of contractions and reductions only. */
  double microseconds; /**< From a model that may change between releases. */
} tenon_estimate;

/** Checks the tensors as tenon_plan_create does, and estimates that plan's
 * cost. It generates no code, and leaves the device alone. */
TENON_API tenon_error *
tenon_program_estimate(const tenon_device *device, const tenon_program *program,
                       const tenon_tensor *inputs, size_t input_count,
                       const tenon_tensor *outputs, size_t output_count,
                       tenon_estimate *estimate);

/*===-- Plans -------------------------------------------------------------===*/

/** The loaded kernels that run one program on one device for exact sizes,
 * strides, alignment classes and `index` values. Immutable, so any number of
 * threads may launch it at once, each with its own outputs and workspace. It
 * may be released while its launches are queued, or captured in a graph. */
typedef struct tenon_plan tenon_plan;

/** An output that may be given the very memory of an input, by their indices.
 */
typedef struct tenon_in_place {
  size_t output;
  size_t input;
} tenon_in_place;

/** How far tuning has come. Later releases may append fields. */
typedef struct tenon_tuning_progress {
  double fraction; /**< An estimate, which grows from 0 to 1. */
  size_t schedules_tried;
  size_t schedules_rejected; /**< They did not run, or gave other results. */
  /** Of one launch: before tuning, and with the best schedules so far. */
  double initial_microseconds;
  double best_microseconds;
} tenon_tuning_progress;

typedef struct tenon_plan_options {
  size_t struct_size;
  /** Planning fails unless each pair has one type, shape and strides, and an
   * element of the input is no longer needed once the output's is stored. */
  const tenon_in_place *in_place;
  size_t in_place_count;
  /** Times other schedules for each kernel that the cache has no tuning for,
   * and keeps the fastest for all later plans. That takes seconds a kernel,
   * allocates and synchronises, so it needs a GPU that is not capturing. */
  bool tune;
  /** If not null, it is called on the planning thread as tuning goes. It must
   * not tune. Returning false ends tuning, with the kernels finished so far. */
  bool (*on_tuning_progress)(void *context,
                             const tenon_tuning_progress *progress);
  void *tuning_context;
} tenon_plan_options;

/** Gets the plan for these tensors, compiling what the device has not cached.
 * Asking again is cheap, and may give the same pointer; release it each time.
 *
 * Of a tensor's address only the alignment is used, and null `data` means
 * 16-byte aligned. With an `output_count` of 0, the outputs are dense,
 * row-major and 16-byte aligned. */
TENON_API tenon_error *
tenon_plan_create(tenon_device *device, const tenon_program *program,
                  const tenon_tensor *inputs, size_t input_count,
                  const tenon_tensor *outputs, size_t output_count,
                  const tenon_plan_options *options, tenon_plan **plan);

/** An output as the plan writes it, with null `data` and explicit strides.
 * Owned by the plan. Null if `index` is out of range. */
TENON_API const tenon_tensor *tenon_plan_get_output(const tenon_plan *plan,
                                                    size_t index);

/** The bytes of device memory that a launch needs as scratch. */
TENON_API size_t tenon_plan_get_workspace_size(const tenon_plan *plan);

/** The rewrites that fired and the kernels chosen, in words that may change
 * between releases. Owned by the plan. */
TENON_API const char *tenon_plan_get_explanation(const tenon_plan *plan);

typedef struct tenon_launch_options {
  size_t struct_size;
  /** A CUstream, or null for the default stream. The simulator ignores it. */
  void *stream;
  /** 16-byte aligned device memory with any contents, which the launch uses
   * until it completes. */
  void *workspace;
  size_t workspace_size;
  /** Lets the first kernel start while the stream's previous kernel drains
   * (programmatic dependent launch), on chips that can. It still waits for that
   * kernel's results before it touches any memory but settled inputs. */
  bool overlap_previous;
} tenon_launch_options;

/** Queues the plan's kernels. On a GPU it never allocates device memory,
 * compiles or synchronises; the simulator is done when it returns. If the
 * tensors are not like those planned for, it fails and writes nothing.
 *
 * So it does if an output or the workspace overlaps any other tensor, except
 * for an output that lies exactly on an input that the plan lets it replace. */
TENON_API tenon_error *
tenon_plan_launch(const tenon_plan *plan, const tenon_tensor *inputs,
                  size_t input_count, const tenon_tensor *outputs,
                  size_t output_count, const tenon_launch_options *options);

TENON_API void tenon_plan_release(tenon_plan *plan);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(readability-identifier-naming, modernize-*, performance-*) */

#endif /* TENON_TENON_H */
