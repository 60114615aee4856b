//===- LaunchChecks.cpp - Whether a launch fits its program ---------------===//

#include "LaunchChecks.h"

#include "tenon/Plan/Error.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/MathExtras.h"

#include <limits>

using namespace tenon;
using llvm::AbsoluteValue;
using llvm::ArrayRef;
using llvm::Error;
using llvm::SmallVector;

/// The distance in bytes between a strided tensor's outermost elements.
static uint64_t getSpan(const Operand &tensor) {
  uint64_t span = 0;
  for (auto [size, stride] : llvm::zip(tensor.sizes, tensor.strides))
    span = llvm::SaturatingMultiplyAdd<uint64_t>(size - 1,
                                                 AbsoluteValue(stride), span);
  return llvm::SaturatingMultiply<uint64_t>(span, getBytes(tensor.type));
}

static Error checkMemory(const Operand &tensor, llvm::StringRef name) {
  if (!tensor.strides.empty() && tensor.strides.size() != tensor.sizes.size())
    return invalid("{0} has {1} sizes but {2} strides", name,
                   tensor.sizes.size(), tensor.strides.size());
  for (auto [axis, size] : llvm::enumerate(tensor.sizes))
    if (size < 0)
      return invalid("{0} has the negative size {1} on axis {2}", name, size,
                     axis);
  if (isEmpty(tensor))
    return Error::success();
  if (tensor.address % getBytes(tensor.type) != 0)
    return invalid("{0} starts at an address that is not a multiple of its "
                   "element size, {1} bytes",
                   name, getBytes(tensor.type));
  if (getSpan(tensor) > uint64_t{std::numeric_limits<int64_t>::max()})
    return invalid("{0} has strides that span more than 2^63 bytes", name);
  return Error::success();
}

static Error checkOperand(const Operand &operand,
                          const Signature::Parameter &parameter,
                          llvm::StringRef name) {
  bool isIndexAsI64 =
      parameter.type == ElementType::Index && operand.type == ElementType::I64;
  if (operand.type != parameter.type && !isIndexAsI64)
    return invalid("{0} has type {1}, but the program needs {2}", name,
                   getName(operand.type), getName(parameter.type));
  if (!parameter.isTensor && !operand.sizes.empty())
    return invalid("{0} has rank {1}, but the program needs a scalar", name,
                   operand.sizes.size());
  if (operand.sizes.size() != parameter.sizes.size())
    return invalid("{0} has rank {1}, but the program needs rank {2}", name,
                   operand.sizes.size(), parameter.sizes.size());
  return parameter.isTensor ? checkMemory(operand, name) : Error::success();
}

Error tenon::checkInputs(const Signature &signature, ArrayRef<Operand> inputs) {
  size_t count = signature.inputs.size();
  if (inputs.size() != count)
    return invalid("the program takes {0} input{1}, but got {2}", count,
                   count == 1 ? "" : "s", inputs.size());
  for (auto [index, input] : llvm::enumerate(inputs))
    if (Error error = checkOperand(input, signature.inputs[index],
                                   signature.describeInput(index)))
      return error;
  return Error::success();
}

static Error checkOutputAxes(const Operand &output, ArrayRef<int64_t> shape,
                             llvm::StringRef name) {
  for (auto [axis, size] : llvm::enumerate(output.sizes)) {
    if (size != shape[axis])
      return invalid("{0} has size {1} on axis {2}, but the result has {3}",
                     name, size, axis, shape[axis]);
    if (size > 1 && !output.strides.empty() && output.strides[axis] == 0 &&
        !isEmpty(output))
      return invalid("{0} has stride 0 on axis {1}, so its elements overlap",
                     name, axis);
  }
  return Error::success();
}

Error tenon::checkOutputs(const Signature &signature, ArrayRef<Operand> outputs,
                          ArrayRef<SmallVector<int64_t>> shapes) {
  size_t count = signature.results.size();
  if (!outputs.empty() && outputs.size() != count)
    return invalid("the program has {0} result{1}, but got outputs for {2}",
                   count, count == 1 ? "" : "s", outputs.size());
  for (auto [index, output] : llvm::enumerate(outputs)) {
    std::string name = "output " + std::to_string(index);
    if (Error error = checkOperand(output, signature.results[index], name))
      return error;
    if (Error error = checkOutputAxes(output, shapes[index], name))
      return error;
  }
  return Error::success();
}

static Error runCheck(const Signature::Check &check,
                      const ExprTable::Values &values) {
  std::optional<int64_t> lhs = values[check.lhs], rhs = values[check.rhs];
  bool needsEqual = check.relation == Signature::Check::Relation::Equal;
  if (lhs && rhs && (needsEqual ? *lhs == *rhs : *lhs <= *rhs))
    return Error::success();

  std::string message;
  for (const auto &piece : check.message) {
    const Expr *expr = std::get_if<Expr>(&piece);
    message += expr ? std::to_string(values[*expr].value_or(0))
                    : std::get<std::string>(piece);
  }
  return makeError(ErrorKind::InvalidArgument, message);
}

llvm::Expected<SmallVector<int64_t>>
tenon::evaluateSizes(const Signature &signature, ArrayRef<Operand> inputs) {
  SmallVector<int64_t, 16> variables;
  for (auto [input, parameter] : llvm::zip_equal(inputs, signature.inputs)) {
    llvm::append_range(variables, input.sizes);
    if (parameter.type == ElementType::Index)
      variables.push_back(input.indexValue);
  }
  ExprTable::Values values = signature.exprs.evaluate(variables);
  for (const Signature::Check &check : signature.checks)
    if (Error error = runCheck(check, values))
      return error;
  // Each expression that can lack a value has a check.
  return llvm::map_to_vector(signature.sizes,
                             [&](const Signature::SizeClass &size) {
                               return values[size.value].value_or(0);
                             });
}
