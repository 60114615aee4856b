/* Multiplies two matrices with the C API: parse once, plan for each shape, and
 * launch. The simulator works on host memory. For a GPU, open "cuda" or "hip",
 * and pass its memory and a stream. */

#include <tenon/tenon.h>

#include <stdio.h>
#include <stdlib.h>

static const char source[] =
    "func.func @linear(%x: tensor<?x3xf32>, %w: tensor<3x2xf32>)\n"
    "    -> tensor<?x2xf32> {\n"
    "  %y = tenon.matmul %x, %w\n"
    "      : (tensor<?x3xf32>, tensor<3x2xf32>) -> tensor<?x2xf32>\n"
    "  return %y : tensor<?x2xf32>\n"
    "}\n";

static void must(tenon_error *error) {
  if (error) {
    fprintf(stderr, "%s\n", tenon_error_get_message(error));
    tenon_error_release(error);
    exit(1);
  }
}

int main(void) {
  tenon_device *device;
  tenon_program *program;
  must(tenon_device_open("sim", NULL, &device));
  must(tenon_program_parse(source, sizeof source - 1, NULL, &program));

  float x[2][3] = {{1, 2, 3}, {4, 5, 6}};
  float w[3][2] = {{1, 0}, {10, 0}, {100, -1}};
  float y[2][2];
  tenon_location location = tenon_device_get_location(device);
  tenon_dtype f32 = {TENON_DTYPE_FLOAT, 32, 1};

  for (int64_t rows = 1; rows <= 2; ++rows) {
    /* Null strides mean dense and row-major. */
    tenon_tensor inputs[] = {
        {x, location, 2, f32, (int64_t[]){rows, 3}, NULL, 0},
        {w, location, 2, f32, (int64_t[]){3, 2}, NULL, 0}};
    tenon_tensor output = {y, location, 2, f32, (int64_t[]){rows, 2}, NULL, 0};

    /* This compiles. With one row, the product becomes a vecmat. */
    tenon_plan *plan;
    must(
        tenon_plan_create(device, program, inputs, 2, &output, 1, NULL, &plan));
    printf("%s", tenon_plan_get_explanation(plan));

    tenon_launch_options options = {.struct_size = sizeof options};
    options.workspace_size = tenon_plan_get_workspace_size(plan);
    options.workspace = malloc(options.workspace_size);
    must(tenon_plan_launch(plan, inputs, 2, &output, 1, &options));
    for (int64_t row = 0; row < rows; ++row)
      printf("y[%d] = %g %g\n", (int)row, y[row][0], y[row][1]);

    free(options.workspace);
    tenon_plan_release(plan);
  }
  tenon_program_release(program);
  tenon_device_release(device);
  return 0;
}
