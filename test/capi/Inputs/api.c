/* Tests the C API on the device that the argument names. The internal header
 * serves only to get device memory. */

#include "tenon/tenon.h"
#include "tenon_internal.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition) expect(condition, #condition, __LINE__)
#define MUST(call) must(call, __LINE__)
#define REFUSED(call, code, text) refused(call, code, text, __LINE__)

static void expect(bool holds, const char *what, int line) {
  if (holds)
    return;
  fprintf(stderr, "api.c:%d: %s\n", line, what);
  exit(1);
}

static void must(tenon_error *error, int line) {
  expect(!error, error ? tenon_error_get_message(error) : "", line);
}

static void refused(tenon_error *error, tenon_error_code code, const char *text,
                    int line) {
  expect(error, "the call succeeded", line);
  const char *message = tenon_error_get_message(error);
  expect(tenon_error_get_code(error) == code && strstr(message, text), message,
         line);
  tenon_error_release(error);
}

static tenon_device *device;
static const tenon_dtype f32 = {TENON_DTYPE_FLOAT, 32, 1};
static const tenon_dtype i64 = {TENON_DTYPE_INT, 64, 1};
static const tenon_location host = {TENON_LOCATION_HOST, 0};

static uint64_t countCompiles(void) {
  tenon_cache_stats stats = {sizeof stats};
  MUST(tenon_device_query_cache(device, &stats));
  return stats.kernels_compiled;
}

static tenon_program *parse(const char *source) {
  tenon_program *program = NULL;
  MUST(tenon_program_parse(source, strlen(source), NULL, &program));
  return program;
}

/* A dense f32 tensor at the start of a copy of `values` on the device. */
static tenon_tensor upload(const float *values, size_t bytes, int ndim,
                           const int64_t *shape) {
  tenon_tensor tensor = {.location = tenon_device_get_location(device),
                         .ndim = ndim,
                         .dtype = f32,
                         .shape = shape};
  MUST(tenon_internal_allocate(device, bytes, &tensor.data));
  MUST(tenon_internal_copy(device, tensor.data, values, bytes));
  return tensor;
}

static bool holds(tenon_tensor tensor, const float *values, size_t bytes) {
  float actual[16];
  MUST(tenon_internal_copy(device, actual, tensor.data, bytes));
  return memcmp(actual, values, bytes) == 0;
}

/* Options with a workspace that is full of ones, as no kernel may rely on. */
static tenon_launch_options allocateWorkspace(const tenon_plan *plan) {
  size_t size = tenon_plan_get_workspace_size(plan);
  tenon_launch_options options = {.struct_size = sizeof options,
                                  .workspace_size = size};
  char *ones = memset(malloc(size + 1), 0xff, size);
  MUST(tenon_internal_allocate(device, size, &options.workspace));
  MUST(tenon_internal_copy(device, options.workspace, ones, size));
  free(ones);
  return options;
}

/*===-- y = alpha * (a[first : first + 2] x) ------------------------------===*/

static const char scaledMatvec[] =
    "func.func @f(%a: tensor<?x3xf32>, %x: tensor<3xf32>, %alpha: f32,\n"
    "             %first: index) -> tensor<2xf32> {\n"
    "  %rows = tensor.extract_slice %a[%first, 0] [2, 3] [1, 1]\n"
    "      : tensor<?x3xf32> to tensor<2x3xf32>\n"
    "  %y = tenon.matvec %rows, %x\n"
    "      : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2xf32>\n"
    "  %scale = tensor.splat %alpha : tensor<2xf32>\n"
    "  %z = arith.mulf %y, %scale : tensor<2xf32>\n"
    "  return %z : tensor<2xf32>\n"
    "}";
static const float untouched[] = {-7, -7, -7, -7};

typedef struct Call {
  tenon_tensor inputs[4];
  tenon_tensor output;
} Call;

static float alpha = 2;
static int64_t first = 1;

static Call uploadCall(void) {
  static const int64_t aShape[] = {3, 3}, xShape[] = {3}, yShape[] = {2};
  const float a[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 0}, x[] = {1, 10, 100};
  Call call = {{upload(a, sizeof a, 2, aShape),
                upload(x, sizeof x, 1, xShape),
                {.data = &alpha, .location = host, .dtype = f32},
                {.data = &first, .location = host, .dtype = i64}},
               upload(untouched, sizeof untouched, 1, yShape)};
  return call;
}

static void freeCall(Call call) {
  tenon_internal_free(device, call.inputs[0].data);
  tenon_internal_free(device, call.inputs[1].data);
  tenon_internal_free(device, call.output.data);
}

static tenon_plan *planCall(Call call) {
  tenon_program *program = parse(scaledMatvec);
  tenon_plan *plan = NULL;
  MUST(tenon_plan_create(device, program, call.inputs, 4, &call.output, 1, NULL,
                         &plan));
  tenon_program_release(program);
  return plan;
}

static tenon_error *launchCall(const tenon_plan *plan, Call call) {
  return tenon_plan_launch(plan, call.inputs, 4, &call.output, 1, NULL);
}

static void testQueries(void) {
  tenon_program *program = parse(scaledMatvec);
  EXPECT(tenon_program_get_input_count(program) == 4);
  EXPECT(tenon_program_get_output_count(program) == 1);
  EXPECT(tenon_program_get_replaced_input(program, 0) == -1);
  EXPECT(tenon_program_get_replaced_input(program, 1) == -1);
  const tenon_parameter *a = tenon_program_get_input(program, 0);
  EXPECT(a->kind == TENON_PARAMETER_TENSOR && a->dtype.bits == 32);
  EXPECT(a->ndim == 2 && a->shape[0] == TENON_DYNAMIC_SIZE && a->shape[1] == 3);
  EXPECT(tenon_program_get_input(program, 2)->kind == TENON_PARAMETER_SCALAR);
  EXPECT(tenon_program_get_input(program, 3)->kind == TENON_PARAMETER_INDEX);
  EXPECT(!tenon_program_get_input(program, 4));

  Call call = uploadCall();
  tenon_plan *plan = NULL;
  MUST(
      tenon_plan_create(device, program, call.inputs, 4, NULL, 0, NULL, &plan));
  const tenon_tensor *y = tenon_plan_get_output(plan, 0);
  EXPECT(y->ndim == 1 && y->shape[0] == 2 && y->strides[0] == 1 && !y->data);
  EXPECT(!tenon_plan_get_output(plan, 1));
  EXPECT(strstr(tenon_plan_get_explanation(plan), "kernel 0"));
  tenon_plan_release(plan);
  tenon_program_release(program);
  freeCall(call);
}

static void testEstimate(void) {
  tenon_program *program = parse(scaledMatvec);
  Call call = uploadCall();
  size_t compiles = countCompiles();
  tenon_estimate cost = {.struct_size = sizeof cost};
  MUST(tenon_program_estimate(device, program, call.inputs, 4, NULL, 0, &cost));
  EXPECT(cost.kernel_count == 1 && cost.flops == 2 * 2 * 3);
  EXPECT(cost.bytes_moved == (6 + 3 + 2) * sizeof(float));
  EXPECT(cost.microseconds > 0 && cost.struct_size == sizeof cost);
  EXPECT(countCompiles() == compiles);

  cost = (tenon_estimate){.struct_size = sizeof cost};
  call.inputs[3].data = &(int64_t){2};
  REFUSED(
      tenon_program_estimate(device, program, call.inputs, 4, NULL, 0, &cost),
      TENON_ERROR_INVALID_ARGUMENT, "program:3:");
  EXPECT(cost.kernel_count == 0);
  cost.struct_size = 0;
  REFUSED(
      tenon_program_estimate(device, program, call.inputs, 4, NULL, 0, &cost),
      TENON_ERROR_INVALID_ARGUMENT, "struct_size of 0");
  REFUSED(
      tenon_program_estimate(device, program, call.inputs, 4, NULL, 0, NULL),
      TENON_ERROR_INVALID_ARGUMENT, "'estimate' is null");
  tenon_program_release(program);
  freeCall(call);
}

static void testScalarsCompileNothing(void) {
  Call call = uploadCall();
  tenon_plan *plan = planCall(call);
  MUST(launchCall(plan, call));
  EXPECT(holds(call.output, (float[]){1308, 1974, -7, -7}, sizeof untouched));
  tenon_plan_release(plan);

  size_t compiles = countCompiles();
  plan = planCall(call);
  call.inputs[2].data = &(float){-1};
  MUST(launchCall(plan, call));
  EXPECT(holds(call.output, (float[]){-654, -987, -7, -7}, sizeof untouched));
  EXPECT(compiles > 0 && countCompiles() == compiles);
  tenon_plan_release(plan);
  freeCall(call);
}

static void testStrides(void) {
  Call call = uploadCall();
  call.inputs[0].strides = (int64_t[]){1, 3};
  call.inputs[0].byte_offset = sizeof(float);
  call.output.strides = (int64_t[]){-2};
  call.output.byte_offset = 3 * sizeof(float);
  tenon_plan *plan = planCall(call);
  MUST(launchCall(plan, call));
  EXPECT(holds(call.output, (float[]){-7, 148, -7, 1926}, sizeof untouched));
  tenon_plan_release(plan);
  freeCall(call);
}

#define MISMATCH(change, text)                                                 \
  do {                                                                         \
    Call wrong = call;                                                         \
    wrong.change;                                                              \
    REFUSED(launchCall(plan, wrong), TENON_ERROR_INVALID_ARGUMENT, text);      \
  } while (0)

static void testMismatchesWriteNothing(void) {
  const int64_t taller[] = {4, 3}, transposed[] = {1, 3}, spread[] = {2};
  int64_t zero = 0;
  Call call = uploadCall();
  tenon_plan *plan = planCall(call);
  MISMATCH(inputs[0].shape = taller,
           "input 0 (%a) has shape [4, 3], but the plan is for [3, 3]");
  MISMATCH(inputs[0].ndim = 1, "has rank 1, but the program needs rank 2");
  MISMATCH(inputs[0].ndim = INT32_MAX, "has rank 2147483647");
  MISMATCH(inputs[0].byte_offset = UINT64_MAX, "out of the address space");
  MISMATCH(inputs[0].data = (void *)(UINTPTR_MAX - 15),
           "outside the address space");
  MISMATCH(inputs[0].ndim = -1, "negative rank");
  MISMATCH(inputs[0].shape = NULL, "null shape");
  MISMATCH(inputs[0].strides = transposed, "has stride 3 on axis 1");
  MISMATCH(inputs[0].byte_offset = 4, "is 4-byte aligned");
  MISMATCH(inputs[1].dtype = i64, "input 1 (%x) has type i64");
  MISMATCH(inputs[1].dtype.lanes = 4, "unsupported element type");
  MISMATCH(inputs[1].data = NULL, "null data");
  MISMATCH(inputs[1].location.type = TENON_LOCATION_HIP, "is on hip:");
  MISMATCH(inputs[2].location.type = TENON_LOCATION_CUDA,
           "must be on the host");
  MISMATCH(inputs[3].data = &zero, "is 0, but the plan is for 1");
  MISMATCH(output.strides = spread, "output 0 has stride 2");
  MISMATCH(output.data = NULL, "output 0 has null data");
  REFUSED(tenon_plan_launch(plan, call.inputs, 3, &call.output, 1, NULL),
          TENON_ERROR_INVALID_ARGUMENT, "4 inputs, but got 3");
  REFUSED(tenon_plan_launch(plan, call.inputs, 4, NULL, 0, NULL),
          TENON_ERROR_INVALID_ARGUMENT, "1 output, but got 0");
  REFUSED(tenon_plan_launch(plan, NULL, 4, &call.output, 1, NULL),
          TENON_ERROR_INVALID_ARGUMENT, "'inputs' is null");
  REFUSED(tenon_plan_launch(plan, call.inputs, 4, &call.output, 1,
                            &(tenon_launch_options){0}),
          TENON_ERROR_INVALID_ARGUMENT, "struct_size");
  EXPECT(holds(call.output, untouched, sizeof untouched));
  tenon_plan_release(plan);
  freeCall(call);
}

static void testPlanningErrors(void) {
  tenon_program *program = parse(scaledMatvec);
  tenon_plan *plan = NULL;
  Call call = uploadCall();
  call.inputs[3].data = &(int64_t){2};
  REFUSED(
      tenon_plan_create(device, program, call.inputs, 4, NULL, 0, NULL, &plan),
      TENON_ERROR_INVALID_ARGUMENT, "program:3:");
  call.inputs[3].data = NULL;
  REFUSED(
      tenon_plan_create(device, program, call.inputs, 4, NULL, 0, NULL, &plan),
      TENON_ERROR_INVALID_ARGUMENT, "planning needs its value");
  REFUSED(
      tenon_plan_create(NULL, program, call.inputs, 4, NULL, 0, NULL, &plan),
      TENON_ERROR_INVALID_ARGUMENT, "'device' is null");
  EXPECT(!plan);
  tenon_program_release(program);
  freeCall(call);

  tenon_program_options options = {sizeof options, "broken.mlir", 3};
  REFUSED(tenon_program_parse("", 0, &options, &program),
          TENON_ERROR_INVALID_ARGUMENT, "precision is 3");
  options.precision = TENON_PRECISION_TF32;
  REFUSED(tenon_program_parse("func.func @", 11, &options, &program),
          TENON_ERROR_INVALID_PROGRAM, "broken.mlir:1:");
  options.settled_input_count = 1;
  REFUSED(tenon_program_parse("", 0, &options, &program),
          TENON_ERROR_INVALID_ARGUMENT, "'settled_inputs' is null");
  /* A caller that was built without that field has none. */
  options.struct_size = offsetof(tenon_program_options, settled_inputs);
  REFUSED(tenon_program_parse("func.func @", 11, &options, &program),
          TENON_ERROR_INVALID_PROGRAM, "broken.mlir:1:");
  tenon_device *absent = NULL;
  REFUSED(tenon_device_open("cuda:99", NULL, &absent), TENON_ERROR_DEVICE,
          "cuda:99");
  REFUSED(tenon_device_open("tpu", NULL, &absent), TENON_ERROR_INVALID_ARGUMENT,
          "expected auto");
}

/* After a call has been planned, one that differs must not get its plan. */
#define REPLANNED(change, code, text)                                          \
  do {                                                                         \
    Call wrong = call;                                                         \
    wrong.change;                                                              \
    REFUSED(tenon_plan_create(device, program, wrong.inputs, 4, &wrong.output, \
                              1, NULL, &other),                                \
            TENON_ERROR_##code, text);                                         \
  } while (0)

static void testCachedPlans(void) {
  const int64_t tall[] = {INT64_C(1) << 46, 3}, taller[] = {INT64_MAX, 3};
  const int64_t far[] = {INT64_C(1) << 45, 1}, farther[] = {INT64_MIN, 1};
  const int64_t none[] = {0};
  int64_t two = 2;
  tenon_program *program = parse(scaledMatvec);
  Call call = uploadCall();
  tenon_plan *plan = NULL, *other = NULL;
  MUST(tenon_plan_create(device, program, call.inputs, 4, &call.output, 1, NULL,
                         &plan));
  call.inputs[2].data = &(float){1};
  MUST(tenon_plan_create(device, program, call.inputs, 4, &call.output, 1, NULL,
                         &other));
  EXPECT(other == plan);
  tenon_plan_release(other);

  REPLANNED(inputs[0].ndim = INT32_MAX, INVALID_ARGUMENT, "has rank");
  REPLANNED(inputs[0].shape = NULL, INVALID_ARGUMENT, "null shape");
  REPLANNED(inputs[0].byte_offset = 2, INVALID_ARGUMENT, "element size");
  REPLANNED(inputs[0].shape = tall, UNSUPPORTED, "limit of 2^48 bytes");
  REPLANNED(inputs[0].shape = taller, UNSUPPORTED, "too large: with shape");
  REPLANNED(inputs[0].strides = far, UNSUPPORTED, "limit of 2^48 bytes");
  REPLANNED(inputs[0].strides = farther, UNSUPPORTED, "with strides");
  REPLANNED(inputs[1].dtype = i64, INVALID_ARGUMENT, "has type i64");
  REPLANNED(inputs[1].location.type = 99, INVALID_ARGUMENT, "must be on");
  REPLANNED(inputs[3].data = &two, INVALID_ARGUMENT, "program:3:");
  REPLANNED(inputs[3].data = NULL, INVALID_ARGUMENT, "needs its value");
  REPLANNED(output.strides = none, INVALID_ARGUMENT, "elements overlap");

  /* Far more plans than the device keeps push this one out. */
  for (int64_t rows = 4097; rows < 16384; rows += 2) {
    int64_t shape[] = {rows, 3};
    Call longer = call;
    longer.inputs[0].shape = shape;
    MUST(tenon_plan_create(device, program, longer.inputs, 4, NULL, 0, NULL,
                           &other));
    tenon_plan_release(other);
  }
  MUST(tenon_plan_create(device, program, call.inputs, 4, &call.output, 1, NULL,
                         &other));
  EXPECT(other != plan);
  MUST(launchCall(plan, call));
  EXPECT(holds(call.output, (float[]){654, 987, -7, -7}, sizeof untouched));
  tenon_plan_release(other);
  tenon_plan_release(plan);
  tenon_program_release(program);
  freeCall(call);
}

/*===-- Views of one buffer -----------------------------------------------===*/

static const char sumAndSquare[] =
    "!t = tensor<2x2xf32>\n"
    "func.func @f(%x: !t, %y: !t) -> (!t, !t) {\n"
    "  %sum = arith.addf %x, %y : !t\n"
    "  %square = tenon.matmul %x, %x : (!t, !t) -> !t\n"
    "  return %sum, %square : !t, !t\n"
    "}";
static const float counting[16] = {0, 1, 2,  3,  4,  5,  6,  7,
                                   8, 9, 10, 11, 12, 13, 14, 15};

/* Runs it on views of `buffer` that start at these elements: x, y, the sum and
 * the square. */
static tenon_error *runOnViews(tenon_tensor buffer, const int64_t *strides,
                               const int *starts, const tenon_in_place *pair) {
  tenon_tensor views[4];
  for (int i = 0; i < 4; ++i) {
    views[i] = buffer;
    views[i].strides = strides;
    views[i].byte_offset = starts[i] * sizeof(float);
  }
  tenon_program *program = parse(sumAndSquare);
  tenon_plan_options options = {sizeof options, pair, pair ? 1 : 0};
  tenon_plan *plan = NULL;
  tenon_error *error = tenon_plan_create(device, program, views, 2, views + 2,
                                         2, &options, &plan);
  if (!error)
    error = tenon_plan_launch(plan, views, 2, views + 2, 2, NULL);
  tenon_plan_release(plan);
  tenon_program_release(program);
  return error;
}

static void testOverlaps(void) {
  const int64_t shape[] = {2, 2}, blocks[] = {4, 1}, spread[] = {8, 4};
  const tenon_in_place sumOnY = {0, 1}, squareOnX = {1, 0}, absent = {0, 2};
  const tenon_error_code invalid = TENON_ERROR_INVALID_ARGUMENT;
  tenon_tensor buffer = upload(counting, sizeof counting, 2, shape);

  REFUSED(runOnViews(buffer, (int64_t[]){1, 1}, (int[]){0, 4, 8, 12}, NULL),
          invalid, "strides [1, 1], so its elements overlap");
  REFUSED(runOnViews(buffer, blocks, (int[]){0, 2, 4, 10}, NULL), invalid,
          "output 0 overlaps input 0 (%x)");
  REFUSED(runOnViews(buffer, blocks, (int[]){0, 2, 8, 9}, NULL), invalid,
          "output 1 overlaps output 0");
  REFUSED(runOnViews(buffer, blocks, (int[]){0, 2, 2, 8}, NULL), invalid,
          "output 0 overlaps input 1 (%y) in memory, and was not planned");
  REFUSED(runOnViews(buffer, blocks, (int[]){0, 2, 6, 8}, &sumOnY), invalid,
          "output 0 overlaps input 1 (%y)");
  REFUSED(runOnViews(buffer, blocks, (int[]){0, 0, 0, 8}, &sumOnY), invalid,
          "output 0 overlaps input 0 (%x)");
  REFUSED(runOnViews(buffer, blocks, (int[]){0, 2, 8, 0}, &squareOnX), invalid,
          "output 1 cannot replace input 0 (%x) in place");
  REFUSED(runOnViews(buffer, blocks, (int[]){0, 2, 8, 10}, &absent), invalid,
          "replace input 2, but the program has 2 output(s) and 2 input(s)");
  EXPECT(holds(buffer, counting, sizeof counting));

  /* The quarters of a matrix, with the sum in place. */
  MUST(runOnViews(buffer, blocks, (int[]){0, 2, 2, 8}, &sumOnY));
  EXPECT(holds(
      buffer, (float[]){0, 1, 2, 4, 4, 5, 10, 12, 4, 5, 10, 11, 20, 29, 14, 15},
      sizeof counting));

  /* Every fourth element. A declared output may also lie elsewhere. */
  MUST(tenon_internal_copy(device, buffer.data, counting, sizeof counting));
  MUST(runOnViews(buffer, spread, (int[]){0, 1, 2, 3}, &sumOnY));
  EXPECT(
      holds(buffer,
            (float[]){0, 1, 1, 32, 4, 5, 9, 48, 8, 9, 17, 96, 12, 13, 25, 176},
            sizeof counting));
  tenon_internal_free(device, buffer.data);
}

/*===-- A long sum, which several blocks share ----------------------------===*/

enum { SumLength = 1 << 18, ThreadCount = 4 };
static const char longSum[] =
    "func.func @f(%x: tensor<?xf32>) -> tensor<f32> {\n"
    "  %s = tenon.reduce add %x [0] : (tensor<?xf32>) -> tensor<f32>\n"
    "  return %s : tensor<f32>\n"
    "}";

static void *sumOnes(void *ones) {
  tenon_program *program = parse(longSum);
  tenon_plan *plan = NULL;
  MUST(tenon_plan_create(device, program, ones, 1, NULL, 0, NULL, &plan));
  tenon_tensor sum = upload(untouched, sizeof(float), 0, NULL);
  tenon_launch_options options = allocateWorkspace(plan), wrong = options;

  --wrong.workspace_size;
  EXPECT(options.workspace_size > 0);
  REFUSED(tenon_plan_launch(plan, ones, 1, &sum, 1, &wrong),
          TENON_ERROR_INVALID_ARGUMENT, "the workspace has");
  wrong = options;
  wrong.workspace = (char *)wrong.workspace + 4;
  REFUSED(tenon_plan_launch(plan, ones, 1, &sum, 1, &wrong),
          TENON_ERROR_INVALID_ARGUMENT, "not 16-byte aligned");
  wrong.workspace = NULL;
  REFUSED(tenon_plan_launch(plan, ones, 1, &sum, 1, &wrong),
          TENON_ERROR_INVALID_ARGUMENT, "the workspace has 0 bytes");
  wrong.workspace = ((tenon_tensor *)ones)->data;
  REFUSED(tenon_plan_launch(plan, ones, 1, &sum, 1, &wrong),
          TENON_ERROR_INVALID_ARGUMENT, "the workspace overlaps input 0 (%x)");
  tenon_tensor inWorkspace = sum;
  inWorkspace.data = options.workspace;
  REFUSED(tenon_plan_launch(plan, ones, 1, &inWorkspace, 1, &options),
          TENON_ERROR_INVALID_ARGUMENT, "the workspace overlaps output 0");
  EXPECT(holds(sum, untouched, sizeof(float)));

  for (int round = 0; round < 3; ++round) {
    options.overlap_previous = round > 0;
    MUST(tenon_plan_launch(plan, ones, 1, &sum, 1, &options));
    EXPECT(holds(sum, &(float){SumLength}, sizeof(float)));
    MUST(tenon_internal_copy(device, sum.data, untouched, sizeof(float)));
  }
  tenon_internal_free(device, options.workspace);
  tenon_internal_free(device, sum.data);
  tenon_plan_release(plan);
  tenon_program_release(program);
  return NULL;
}

static void testThreadsShareOneCompile(void) {
  static float values[SumLength];
  for (int i = 0; i < SumLength; ++i)
    values[i] = 1;
  tenon_tensor ones = upload(values, sizeof values, 1, (int64_t[]){SumLength});

  size_t compiles = countCompiles();
  pthread_t threads[ThreadCount];
  for (int i = 0; i < ThreadCount; ++i)
    EXPECT(pthread_create(&threads[i], NULL, sumOnes, &ones) == 0);
  for (int i = 0; i < ThreadCount; ++i)
    pthread_join(threads[i], NULL);
  EXPECT(countCompiles() == compiles + 1);
  tenon_internal_free(device, ones.data);
}

int main(int argc, char **argv) {
  EXPECT(argc == 2);
  tenon_device_options options = {sizeof options, .cache_dir = "off"};
  MUST(tenon_device_open(argv[1], &options, &device));
  testEstimate();
  testQueries();
  testScalarsCompileNothing();
  testStrides();
  testMismatchesWriteNothing();
  testPlanningErrors();
  testCachedPlans();
  testOverlaps();
  testThreadsShareOneCompile();
  printf("passed on %s\n", tenon_device_get_name(device));
  tenon_device_release(device);
  return 0;
}
