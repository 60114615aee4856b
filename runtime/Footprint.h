//===- Footprint.h - The bytes that a strided tensor occupies ---*- C++ -*-===//
//
// Two views of one buffer may interleave and share nothing, as the left and the
// right half of a matrix do, so comparing their bounds is only a first step.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_RUNTIME_FOOTPRINT_H
#define TENON_RUNTIME_FOOTPRINT_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

#include <cstdint>
#include <limits>

namespace tenon {

/// The question is NP-hard, so contrived strides get a `Maybe`.
enum class Overlap : uint8_t { No, Maybe, Yes };

/// A set of bytes, relative to the address of the element at index 0.
class Footprint {
public:
  /// Up to `count` steps of `bytes` each.
  struct Axis {
    uint64_t bytes, count;
  };

  Footprint() = default;
  /// The tensor must span fewer than 2^63 bytes. `strides` count elements.
  explicit Footprint(uint64_t elementBytes, llvm::ArrayRef<int64_t> sizes = {},
                     llvm::ArrayRef<int64_t> strides = {});

  bool isEmpty() const { return elementBytes == 0; }

  /// Whether no byte's address wraps around.
  bool fitsAt(uintptr_t address) const {
    return below <= address &&
           above <= std::numeric_limits<uintptr_t>::max() - address;
  }

  /// The lowest byte, and the one after the highest.
  std::pair<uintptr_t, uintptr_t> getBounds(uintptr_t address) const {
    return {address - below, address + above};
  }

  /// Whether two indices name the same element.
  Overlap overlapsItself() const;

  /// Whether the two share a byte. Each must fit at its address.
  Overlap overlaps(uintptr_t address, const Footprint &other,
                   uintptr_t otherAddress) const;

private:
  uint64_t elementBytes = 0;
  uint64_t below = 0, above = 0;   ///< The bytes lie in [-below, above).
  llvm::SmallVector<Axis, 2> axes; ///< From the finest.
};

} // namespace tenon

#endif // TENON_RUNTIME_FOOTPRINT_H
