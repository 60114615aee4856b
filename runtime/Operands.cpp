//===- Operands.cpp - Reads and checks the caller's tensors ---------------===//

#include "Operands.h"

#include "tenon/Plan/Error.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/Support/MathExtras.h"

#include <bit>
#include <cstring>
#include <utility>

using namespace tenon;
using llvm::ArrayRef;
using llvm::Error;
using llvm::Expected;
using llvm::SmallVector;
using llvm::StringRef;

/// Addresses that are at least this aligned form one class.
constexpr uint64_t largestAlignment = 16;
/// More than a GPU can address, and far from overflowing any sum of offsets.
constexpr uint64_t maxTensorBytes = uint64_t{1} << 48;

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

tenon_dtype tenon::getDType(ElementType type) {
  return {getInfo(type).dlpackCode, static_cast<uint8_t>(8 * getBytes(type)),
          1};
}

static bool bindsTo(tenon_dtype dtype, ElementType type) {
  int code = dtype.code == TENON_DTYPE_UINT ? TENON_DTYPE_INT : dtype.code;
  return code == getInfo(type).dlpackCode && dtype.bits == 8 * getBytes(type) &&
         dtype.lanes == 1;
}

static Expected<ElementType> readType(tenon_dtype dtype, StringRef name) {
  for (const ElementInfo &info : getTensorElementTypes())
    if (bindsTo(dtype, info.type))
      return info.type;
  return invalid("{0} has an unsupported element type (code {1}, {2} bits, {3} "
                 "lanes)",
                 name, int{dtype.code}, int{dtype.bits}, dtype.lanes);
}

static Error checkSign(tenon_dtype dtype, StringRef signedRead,
                       StringRef name) {
  if (dtype.code != TENON_DTYPE_UINT || signedRead.empty())
    return Error::success();
  return invalid(
      "{0} is a uint{1}, but {2} reads it as signed, so that {3} would "
      "be -1; convert it with arith.extui or arith.uitofp, use an "
      "unsigned op, or pass an int{1}",
      name, int{dtype.bits}, signedRead, llvm::maxUIntN(dtype.bits));
}

static std::string describe(tenon_location location) {
  switch (location.type) {
  case TENON_LOCATION_HOST:
    return "the host";
  case TENON_LOCATION_CUDA:
    return "cuda:" + std::to_string(location.id);
  case TENON_LOCATION_HIP:
    return "hip:" + std::to_string(location.id);
  default:
    return "a device of type " + std::to_string(location.type);
  }
}

static bool isAt(const tenon_tensor &tensor, tenon_location location) {
  return tensor.location.type == location.type &&
         (location.type == TENON_LOCATION_HOST ||
          tensor.location.id == location.id);
}

static std::byte *getAddress(const tenon_tensor &tensor) {
  // As integers, since null data may come with an offset.
  return std::bit_cast<std::byte *>(std::bit_cast<uintptr_t>(tensor.data) +
                                    tensor.byte_offset);
}

static int64_t getAlignment(const tenon_tensor &tensor) {
  return static_cast<int64_t>(llvm::MinAlign(
      std::bit_cast<uintptr_t>(getAddress(tensor)), largestAlignment));
}

static bool wrapsAround(const tenon_tensor &tensor) {
  return std::bit_cast<uintptr_t>(getAddress(tensor)) < tensor.byte_offset;
}

/// Makes sure that the fields of `tensor` can be followed, and that any data it
/// has is at `location`, or for a scalar on the host.
static Error checkFields(const tenon_tensor &tensor, bool isTensor, size_t rank,
                         tenon_location location, StringRef name) {
  if (tensor.ndim < 0)
    return invalid("{0} has the negative rank {1}", name, tensor.ndim);
  if (std::cmp_not_equal(tensor.ndim, rank))
    return invalid("{0} has rank {1}, but the program needs {2}", name,
                   tensor.ndim,
                   isTensor ? "rank " + std::to_string(rank) : "a scalar");
  if (tensor.ndim > 0 && !tensor.shape)
    return invalid("{0} has rank {1} but a null shape", name, tensor.ndim);
  if (!isTensor)
    location = host;
  if (tensor.data && !isAt(tensor, location))
    return invalid("{0} is on {1}, but must be on {2}", name,
                   describe(tensor.location), describe(location));
  if (wrapsAround(tensor))
    return invalid("{0} has a byte_offset that leads out of the address space",
                   name);
  return Error::success();
}

/// Negative sizes are left for `classify` to report.
static Error checkBytes(const Operand &tensor, StringRef name) {
  if (llvm::any_of(tensor.sizes, [](int64_t size) { return size < 0; }))
    return Error::success();
  uint64_t elements = 1, spanned = 1;
  for (int64_t size : tensor.sizes)
    elements = llvm::SaturatingMultiply<uint64_t>(elements, size ? size : 1);
  if (!llvm::is_contained(tensor.sizes, 0))
    for (auto [size, stride] : llvm::zip(tensor.sizes, tensor.strides))
      spanned = llvm::SaturatingMultiplyAdd<uint64_t>(
          size - 1, llvm::AbsoluteValue(stride), spanned);

  uint64_t limit = maxTensorBytes / getBytes(tensor.type);
  if (std::max(elements, spanned) <= limit)
    return Error::success();
  bool isShape = elements > limit;
  return makeError(
      ErrorKind::Unsupported,
      llvm::formatv(
          "{0} is too large: with {1} [{2}] it exceeds the limit of "
          "2^48 bytes",
          name, isShape ? "shape" : "strides",
          llvm::iterator_range(isShape ? tensor.sizes : tensor.strides)));
}

static ArrayRef<int64_t> getSizes(const tenon_tensor &tensor) {
  return {tensor.shape, static_cast<size_t>(tensor.ndim)};
}

static int64_t readIndex(const tenon_tensor &tensor) {
  int64_t value = 0;
  std::memcpy(&value, getAddress(tensor), sizeof value);
  return value;
}

static Expected<Operand> readOperand(const tenon_tensor &tensor,
                                     const Signature::Parameter &parameter,
                                     tenon_location location, StringRef name) {
  if (Error error = checkFields(tensor, parameter.isTensor,
                                parameter.sizes.size(), location, name))
    return error;
  Expected<ElementType> type = readType(tensor.dtype, name);
  if (!type)
    return type.takeError();
  if (*type == parameter.type)
    if (Error error = checkSign(tensor.dtype, parameter.signedRead, name))
      return error;

  Operand operand{.type = *type,
                  .sizes = getSizes(tensor),
                  .address = std::bit_cast<uintptr_t>(getAddress(tensor))};
  if (tensor.strides)
    operand.strides = {tensor.strides, operand.sizes.size()};
  if (Error error = checkBytes(operand, name))
    return error;
  if (parameter.type == ElementType::Index && *type == ElementType::I64) {
    if (!tensor.data)
      return invalid("{0} is an index, so planning needs its value", name);
    operand.indexValue = readIndex(tensor);
  }
  return operand;
}

//===----------------------------------------------------------------------===//
// Planning
//===----------------------------------------------------------------------===//

static std::string describeOutput(size_t index) {
  return "output " + std::to_string(index);
}

static Error checkCount(size_t expected, size_t actual, StringRef role) {
  if (actual != expected)
    return invalid("the program has {0} {1}{2}, but got {3}", expected, role,
                   expected == 1 ? "" : "s", actual);
  return Error::success();
}

static PlannedOperand planOperand(const Operand &operand,
                                  const Signature::Parameter &parameter,
                                  const Specialization::Layout &layout,
                                  std::string name) {
  SmallVector<int64_t> strides(operand.strides);
  if (strides.empty()) {
    strides.resize(operand.sizes.size());
    int64_t stride = 1;
    for (size_t axis : llvm::reverse(llvm::seq(strides.size())))
      strides[axis] = std::exchange(stride, stride * operand.sizes[axis]);
  }
  Footprint footprint;
  if (parameter.isTensor)
    footprint = Footprint(getBytes(parameter.type), operand.sizes, strides);
  return PlannedOperand{.name = std::move(name),
                        .isTensor = parameter.isTensor,
                        .type = parameter.type,
                        .sizes = SmallVector<int64_t>(operand.sizes),
                        .strides = std::move(strides),
                        .alignment = layout.alignment,
                        .indexValue = operand.indexValue,
                        .footprint = std::move(footprint),
                        .signedRead = parameter.signedRead,
                        .inPlace = parameter.inPlace,
                        .isSettled = parameter.isSettled};
}

static Error checkDistinctElements(const PlannedOperand &output) {
  Overlap overlap = output.footprint.overlapsItself();
  if (overlap == Overlap::No)
    return Error::success();
  return invalid("{0} has shape [{1}] and strides [{2}], so its elements {3}",
                 output.name, llvm::iterator_range(output.sizes),
                 llvm::iterator_range(output.strides),
                 overlap == Overlap::Yes ? "overlap" : "may overlap");
}

Expected<CheckedCall> tenon::checkCall(const Signature &signature,
                                       Tensors tensors,
                                       tenon_location location) {
  if (Error error =
          checkCount(signature.inputs.size(), tensors.inputs.size(), "input"))
    return error;
  if (!tensors.outputs.empty())
    if (Error error = checkCount(signature.results.size(),
                                 tensors.outputs.size(), "output"))
      return error;

  SmallVector<Operand> inputs, outputs;
  for (auto [i, tensor] : llvm::enumerate(tensors.inputs))
    if (Error error = readOperand(tensor, signature.inputs[i], location,
                                  signature.describeInput(i))
                          .moveInto(inputs.emplace_back()))
      return error;
  for (auto [i, tensor] : llvm::enumerate(tensors.outputs))
    if (Error error = readOperand(tensor, signature.results[i], location,
                                  describeOutput(i))
                          .moveInto(outputs.emplace_back()))
      return error;

  decltype(Classification::resultShapes) shapes;
  Expected<Classification> found = classify(signature, inputs, outputs);
  if (!found)
    return found.takeError();
  if (outputs.empty()) {
    // A result in place has the layout of its input, and any other is dense.
    shapes = std::move(found->resultShapes);
    bool areDense = true;
    for (auto [i, result] : llvm::enumerate(signature.results)) {
      areDense &= !result.inPlace;
      outputs.push_back(result.inPlace ? inputs[*result.inPlace]
                                       : Operand{result.type, shapes[i]});
      if (Error error = checkBytes(outputs.back(), describeOutput(i)))
        return error;
    }
    if (!areDense)
      found = classify(signature, inputs, outputs);
    if (!found)
      return found.takeError();
  }

  CheckedCall call{.specialization = std::move(found->specialization),
                   .symbols = std::move(found->symbols)};
  for (auto [i, input] : llvm::enumerate(inputs))
    call.inputs.push_back(planOperand(input, signature.inputs[i],
                                      call.specialization.inputs[i],
                                      signature.describeInput(i)));
  for (auto [i, output] : llvm::enumerate(outputs)) {
    call.outputs.push_back(planOperand(output, signature.results[i],
                                       call.specialization.results[i],
                                       describeOutput(i)));
    if (Error error = checkDistinctElements(call.outputs.back()))
      return error;
  }
  return call;
}

static bool appendOperand(CallKey &key, const Signature::Parameter &parameter,
                          const tenon_tensor &tensor) {
  size_t rank = parameter.sizes.size();
  if (std::cmp_not_equal(tensor.ndim, rank) || (rank > 0 && !tensor.shape) ||
      wrapsAround(tensor))
    return false;
  uint64_t alignment = parameter.isTensor ? getAlignment(tensor) : 0;
  uint64_t isGiven = (tensor.data ? 1 : 0) | (tensor.strides ? 2 : 0);
  key.push_back(std::bit_cast<uint32_t>(tensor.dtype) | alignment << 32 |
                isGiven << 40);
  key.push_back(std::bit_cast<uint64_t>(tensor.location));
  for (size_t axis = 0; axis < rank; ++axis) {
    key.push_back(tensor.shape[axis]);
    if (tensor.strides)
      key.push_back(tensor.strides[axis]);
  }

  if (parameter.type != ElementType::Index)
    return true;
  if (!tensor.data || !isAt(tensor, host) ||
      !bindsTo(tensor.dtype, ElementType::I64))
    return false;
  key.push_back(readIndex(tensor));
  return true;
}

bool tenon::appendKey(CallKey &key, const Signature &signature,
                      Tensors tensors) {
  auto appendAll = [&](ArrayRef<Signature::Parameter> parameters,
                       ArrayRef<tenon_tensor> given) {
    if (given.size() != parameters.size())
      return false;
    for (size_t i = 0; i < given.size(); ++i)
      if (!appendOperand(key, parameters[i], given[i]))
        return false;
    return true;
  };
  key.push_back(tensors.outputs.size());
  return appendAll(signature.inputs, tensors.inputs) &&
         (tensors.outputs.empty() ||
          appendAll(signature.results, tensors.outputs));
}

//===----------------------------------------------------------------------===//
// Launching
//===----------------------------------------------------------------------===//

static Error checkLayout(const PlannedOperand &planned,
                         const tenon_tensor &tensor) {
  int64_t denseStride = 1;
  for (size_t axis : llvm::reverse(llvm::seq(planned.sizes.size()))) {
    int64_t stride = tensor.strides ? tensor.strides[axis] : denseStride;
    if (planned.sizes[axis] != 1 && stride != planned.strides[axis])
      return invalid("{0} has stride {1} on axis {2}, but the plan is for {3}",
                     planned.name, stride, axis, planned.strides[axis]);
    denseStride *= planned.sizes[axis];
  }
  if (getAlignment(tensor) != planned.alignment)
    return invalid("{0} is {1}-byte aligned, but the plan is for {2}",
                   planned.name, getAlignment(tensor), planned.alignment);
  if (!planned.footprint.fitsAt(std::bit_cast<uintptr_t>(getAddress(tensor))))
    return invalid("{0} has elements outside the address space", planned.name);
  return Error::success();
}

Expected<std::byte *> PlannedOperand::bind(const tenon_tensor &tensor,
                                           tenon_location location) const {
  if (Error error = checkFields(tensor, isTensor, sizes.size(), location, name))
    return error;
  if (!bindsTo(tensor.dtype, type)) {
    Expected<ElementType> actual = readType(tensor.dtype, name);
    if (!actual)
      return actual.takeError();
    return invalid("{0} has type {1}, but the program needs {2}", name,
                   getName(*actual), getName(type));
  }
  if (Error error = checkSign(tensor.dtype, signedRead, name))
    return error;
  if (getSizes(tensor) != ArrayRef(sizes))
    return invalid("{0} has shape [{1}], but the plan is for [{2}]", name,
                   llvm::iterator_range(getSizes(tensor)),
                   llvm::iterator_range(sizes));
  if (isTensor && footprint.isEmpty())
    return getAddress(tensor);

  if (!tensor.data)
    return invalid("{0} has null data", name);
  if (type == ElementType::Index && readIndex(tensor) != indexValue)
    return invalid("{0} is {1}, but the plan is for {2}", name,
                   readIndex(tensor), indexValue);
  if (isTensor)
    if (Error error = checkLayout(*this, tensor))
      return error;
  return getAddress(tensor);
}

Expected<Addresses> tenon::bindAll(ArrayRef<PlannedOperand> operands,
                                   ArrayRef<tenon_tensor> tensors,
                                   tenon_location location, StringRef role) {
  if (Error error = checkCount(operands.size(), tensors.size(), role))
    return error;
  Addresses addresses;
  for (auto [operand, tensor] : llvm::zip_equal(operands, tensors))
    if (Error error =
            operand.bind(tensor, location).moveInto(addresses.emplace_back()))
      return error;
  return addresses;
}
