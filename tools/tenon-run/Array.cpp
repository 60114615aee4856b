//===- Array.cpp - A dense tensor on the host -----------------------------===//

#include "Array.h"

#include "Support.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringExtras.h"

#include <cstring>

using namespace tenon;
using namespace tenon::run;

tenon_dtype run::getDType(const ElementInfo &info) {
  return {info.dlpackCode, static_cast<uint8_t>(8 * getBytes(info.type)), 1};
}

const ElementInfo &run::getInfo(tenon_dtype dtype) {
  int code = dtype.code == TENON_DTYPE_UINT ? TENON_DTYPE_INT : dtype.code;
  for (const ElementInfo &info : getTensorElementTypes())
    if (info.dlpackCode == code && getDType(info).bits == dtype.bits)
      return info;
  llvm_unreachable("arrays have the dialect's types");
}

std::optional<tenon_dtype> run::parseDType(llvm::StringRef name) {
  for (const ElementInfo &info : getTensorElementTypes())
    if (info.name == name)
      return getDType(info);
  return std::nullopt;
}

uint64_t run::encodeFloat(tenon_dtype dtype, double value) {
  llvm::APFloat number(hasSign(dtype) ? value : std::abs(value));
  bool losesInfo = false;
  number.convert(*getSemantics(dtype), llvm::APFloat::rmNearestTiesToEven,
                 &losesInfo);
  return number.bitcastToAPInt().getZExtValue();
}

llvm::Expected<Array>
Array::describe(tenon_dtype dtype, llvm::ArrayRef<int64_t> shape, Order order) {
  Array array;
  array.dtype = dtype;
  array.shape = shape;
  array.strides.resize(shape.size());
  if (llvm::is_contained(shape, 0))
    return array;

  int64_t elementBytes = dtype.bits / 8, bytes = elementBytes;
  for (size_t i = 0; i < shape.size(); ++i) {
    size_t axis = order == Order::ColumnMajor ? i : shape.size() - 1 - i;
    array.strides[axis] = bytes / elementBytes;
    if (llvm::MulOverflow(bytes, shape[axis], bytes))
      return fail("shape [{0}] needs more than 2^63 bytes",
                  llvm::iterator_range(shape));
  }
  array.byteCount = bytes;
  return array;
}

llvm::Error Array::allocate() {
  buffer = llvm::WritableMemoryBuffer::getNewUninitMemBuffer(byteCount);
  if (!buffer)
    return fail("cannot allocate {0} bytes for an array of shape [{1}]",
                byteCount, llvm::iterator_range(shape));
  return llvm::Error::success();
}

void Array::setElement(int64_t position, uint64_t bits) const {
  std::memcpy(&getBytes()[position * getElementBytes()], &bits,
              getElementBytes());
}

llvm::Error Array::makeRowMajor() {
  Array copy = llvm::cantFail(describe(dtype, shape));
  if (copy.strides == strides)
    return llvm::Error::success();
  if (llvm::Error error = copy.allocate())
    return error;
  size_t bytes = getElementBytes();
  for (int64_t to = 0; to < getElementCount(); ++to) {
    int64_t from = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis)
      from += to / copy.strides[axis] % shape[axis] * strides[axis];
    llvm::copy(getBytes().slice(from * bytes, bytes),
               &copy.getBytes()[to * bytes]);
  }
  *this = std::move(copy);
  return llvm::Error::success();
}

tenon_tensor Array::getView() const {
  return {.data = buffer ? buffer->getBufferStart() : nullptr,
          .location = {TENON_LOCATION_HOST, 0},
          .ndim = static_cast<int32_t>(shape.size()),
          .dtype = dtype,
          .shape = shape.data(),
          .strides = strides.data()};
}

std::vector<tenon_tensor> run::getViews(llvm::ArrayRef<Array> arrays) {
  std::vector<tenon_tensor> views;
  for (const Array &array : arrays)
    views.push_back(array.getView());
  return views;
}

static std::string formatElement(tenon_dtype dtype, const char *element) {
  uint64_t word = 0;
  std::memcpy(&word, element, dtype.bits / 8);
  if (dtype.code == TENON_DTYPE_BOOL)
    return word != 0 ? "true" : "false";
  llvm::APInt bits(dtype.bits, word);
  const llvm::fltSemantics *semantics = getSemantics(dtype);
  if (!semantics)
    return std::to_string(bits.getSExtValue());
  llvm::SmallString<32> text;
  llvm::APFloat(*semantics, bits).toString(text);
  return text.str().str();
}

std::string Array::summarize() const {
  constexpr size_t maxElements = 8;
  size_t count = getElementCount();
  llvm::SmallVector<std::string> elements;
  for (size_t i = 0; i < std::min(count, maxElements); ++i)
    elements.push_back(
        formatElement(dtype, &getBytes()[i * getElementBytes()]));
  if (count > maxElements)
    elements.push_back("...");

  std::string type;
  for (int64_t size : shape)
    type += std::to_string(size) + "x";
  return llvm::formatv("{0}{1} = [{2}]", type, getInfo(dtype).name,
                       llvm::join(elements, ", "));
}
