//===- Array.h - A dense tensor on the host ---------------------*- C++ -*-===//

#ifndef TENON_TOOLS_TENON_RUN_ARRAY_H
#define TENON_TOOLS_TENON_RUN_ARRAY_H

#include "tenon/Plan/ElementType.h"
#include "tenon/tenon.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

#include <optional>
#include <vector>

namespace tenon::run {

/// Reads a name as programs spell it, such as "bf16".
std::optional<tenon_dtype> parseDType(llvm::StringRef name);

tenon_dtype getDType(const ElementInfo &info);
/// An unsigned integer has the row of the signless one.
const ElementInfo &getInfo(tenon_dtype dtype);

/// Null unless `dtype` is a floating-point type.
inline const llvm::fltSemantics *getSemantics(tenon_dtype dtype) {
  return getInfo(dtype).semantics;
}

/// Whether `dtype` is a floating-point type with negative numbers.
inline bool hasSign(tenon_dtype dtype) {
  return getSemantics(dtype) && dtype.code != TENON_DTYPE_FLOAT8_E8M0FNU;
}

/// The bits of the float of type `dtype` that is nearest to `value`, or to its
/// magnitude if the type has no sign.
uint64_t encodeFloat(tenon_dtype dtype, double value);

class Array {
public:
  enum class Order : uint8_t { RowMajor, ColumnMajor };

  /// An array that has no memory yet.
  static llvm::Expected<Array> describe(tenon_dtype dtype,
                                        llvm::ArrayRef<int64_t> shape,
                                        Order order = Order::RowMajor);

  /// Gives the array uninitialised memory.
  llvm::Error allocate();
  bool isAllocated() const { return buffer != nullptr; }

  /// Whether the user gave only its shape, and left the values to us.
  bool isRandom() const { return random; }
  void markRandom() { random = true; }

  tenon_dtype getDType() const { return dtype; }
  llvm::ArrayRef<int64_t> getShape() const { return shape; }
  size_t getElementBytes() const { return dtype.bits / 8; }
  int64_t getElementCount() const { return byteCount / getElementBytes(); }
  size_t getByteCount() const { return byteCount; }
  llvm::MutableArrayRef<char> getBytes() const { return buffer->getBuffer(); }

  /// Stores the low bytes of `bits` at `position` in memory.
  void setElement(int64_t position, uint64_t bits) const;

  /// Puts the elements of an allocated array in row-major order.
  llvm::Error makeRowMajor();

  /// A view for the C API, with null data until the array is allocated.
  tenon_tensor getView() const;

  /// The type, and the first few elements: "2x2xf32 = [1, 2.5, 3, 4]".
  std::string summarize() const;

private:
  Array() = default;

  tenon_dtype dtype{};
  std::vector<int64_t> shape, strides;
  size_t byteCount = 0;
  bool random = false;
  std::unique_ptr<llvm::WritableMemoryBuffer> buffer;
};

std::vector<tenon_tensor> getViews(llvm::ArrayRef<Array> arrays);

} // namespace tenon::run

#endif // TENON_TOOLS_TENON_RUN_ARRAY_H
