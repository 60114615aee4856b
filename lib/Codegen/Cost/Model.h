//===- Model.h - What the generators' counts share --------------*- C++ -*-===//

#ifndef TENON_CODEGEN_COST_MODEL_H
#define TENON_CODEGEN_COST_MODEL_H

#include "tenon/Plan/Size.h"

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/MathExtras.h"

namespace tenon::model {

/// The least that memory delivers at a time.
constexpr int sectorBytes = 32;
/// The 32-bit registers that the blocks on a unit share.
constexpr int registersPerUnit = 64 << 10;
/// The outputs that a thread can keep along an axis that the lead lacks.
constexpr int maxColumns = 8;
/// Beyond this, what Row does at the end of a row no longer shows.
constexpr int longRow = 512;
/// The most blocks that share one output.
constexpr int maxSplits = 4096;
/// The most 32-bit words that a thread collects under Combine::Tagged.
constexpr int maxTaggedWords = 4;

inline int64_t ceilDiv(int64_t a, int64_t b) {
  return llvm::divideCeilSigned(a, b);
}

inline int atMost(int64_t value, int64_t limit) {
  return static_cast<int>(std::min(value, limit));
}

inline int roundUp(int64_t value, int low, int high) {
  return static_cast<int>(
      llvm::PowerOf2Ceil(std::clamp<int64_t>(value, low, high)));
}

inline int roundDown(int64_t value, int low, int high) {
  return static_cast<int>(
      llvm::bit_floor<uint64_t>(std::clamp<int64_t>(value, low, high)));
}

/// The magnitude of `size`, given one for each symbol. It saturates.
inline int64_t evaluate(const Size &size,
                        llvm::function_ref<int64_t(const Symbol &)> valueOf) {
  uint64_t value = std::abs(size.getFactor());
  for (const Symbol &symbol : size.getSymbols())
    value = llvm::SaturatingMultiply<uint64_t>(value, valueOf(symbol));
  return static_cast<int64_t>(std::min<uint64_t>(value, INT64_MAX));
}

inline int64_t getTypical(const Size &size) {
  return size.min() + (size.max() - size.min()) / 2;
}

inline int64_t getLargest(const Size &size) { return size.max(); }

/// A second value to judge a `?` by, after its largest: the other end of a
/// narrow range, and the middle of a wide one.
inline int64_t getLesser(const Size &size) {
  return evaluate(size, [](const Symbol &symbol) {
    bool isNarrow = symbol.max - symbol.min < symbol.min / 4;
    return isNarrow ? symbol.min : getTypical(symbol);
  });
}

} // namespace tenon::model

#endif // TENON_CODEGEN_COST_MODEL_H
