//===- Programs.cpp - The C API's programs --------------------------------===//

#include "Handles.h"
#include "Parameters.h"

using namespace tenon;
using llvm::Error;
using llvm::Expected;

static tenon_parameter_kind getKind(const Signature::Parameter &parameter) {
  if (parameter.isTensor)
    return TENON_PARAMETER_TENSOR;
  return parameter.type == ElementType::Index ? TENON_PARAMETER_INDEX
                                              : TENON_PARAMETER_SCALAR;
}

tenon_program::tenon_program(Source parsed) : source(std::move(parsed)) {
  const Signature &signature = source.program.signature;
  // Static sizes are the same whatever the variables are.
  std::vector<int64_t> variables;
  for (const Signature::Parameter &input : signature.inputs)
    variables.resize(variables.size() + input.sizes.size() +
                     (input.type == ElementType::Index ? 1 : 0));
  ExprTable::Values values = signature.exprs.evaluate(variables);

  for (const Signature::Parameter &input : signature.inputs) {
    std::vector<int64_t> &shape = inputShapes.emplace_back();
    for (SizeId id : input.sizes) {
      const Signature::SizeClass &size = signature.sizes[id];
      shape.push_back(size.isStatic
                          ? values[size.value].value_or(TENON_DYNAMIC_SIZE)
                          : TENON_DYNAMIC_SIZE);
    }
    inputs.push_back({getKind(input), getDType(input.type),
                      static_cast<int32_t>(shape.size()), shape.data()});
  }
}

Expected<const Source &>
tenon_program::getSourceFor(const Target &target) const {
  if (!source.program.includesFiles || target.isSimulated())
    return source;
  std::lock_guard lock(mutex);
  std::string name = target.getName();
  if (!completed.contains(name)) {
    Program program = source.program;
    if (Error error =
            compileIncluders(program, target).moveInto(program.includers))
      return error;
    completed.try_emplace(name, std::move(program), source.options);
  }
  return completed.at(name);
}

static Expected<Precision> readPrecision(int32_t precision) {
  switch (precision) {
  case TENON_PRECISION_DEFAULT:
    return Precision::Default;
  case TENON_PRECISION_EXACT:
    return Precision::Exact;
  case TENON_PRECISION_TF32:
    return Precision::TF32;
  default:
    return makeError(ErrorKind::InvalidArgument,
                     "precision is " + llvm::Twine(precision) +
                         ", which is not a tenon_precision");
  }
}

tenon_error *tenon_program_parse(const void *source, size_t size,
                                 const tenon_program_options *options,
                                 tenon_program **program) {
  return guard([&]() -> Error {
    if (Error error = require({{"source", source}, {"program", program}}))
      return error;
    Expected<tenon_program_options> given =
        readOptions(options, offsetof(tenon_program_options, settled_inputs));
    if (!given)
      return given.takeError();
    llvm::ArrayRef settled(given->settled_inputs, given->settled_input_count);
    if (Error error =
            require({{"settled_inputs", settled.data() || settled.empty()}}))
      return error;
    Expected<Precision> precision = readPrecision(given->precision);
    if (!precision)
      return precision.takeError();
    Expected<Program> parsed = parseProgram(
        {static_cast<const char *>(source), size},
        {.sourceName = given->source_name ? given->source_name : "program",
         .entry = given->entry ? given->entry : "",
         .precision = *precision,
         .batchInvariant = given->batch_invariant,
         .settled = settled});
    if (!parsed)
      return parsed.takeError();
    *program = new tenon_program({std::move(*parsed), {}});
    return Error::success();
  });
}

size_t tenon_program_get_input_count(const tenon_program *program) {
  return program->inputs.size();
}

const tenon_parameter *tenon_program_get_input(const tenon_program *program,
                                               size_t index) {
  return index < program->inputs.size() ? &program->inputs[index] : nullptr;
}

size_t tenon_program_get_output_count(const tenon_program *program) {
  return program->source.program.signature.results.size();
}

ptrdiff_t tenon_program_get_replaced_input(const tenon_program *program,
                                           size_t output) {
  const auto &results = program->source.program.signature.results;
  std::optional<ptrdiff_t> input =
      output < results.size() ? results[output].inPlace : std::nullopt;
  return input.value_or(-1);
}

void tenon_program_release(tenon_program *program) { delete program; }
