//===- Decoding.h - Factors that are stored narrow --------------*- C++ -*-===//
//
// A quantised weight is a factor whose prologue starts from bytes, or from the
// fields of a word. No format is known by name. Its views never split an axis,
// so the kernel keeps the axes of any product, and the format is all in digits:
//
//   word[n, k / 8]      field k % 8      scale[n, k / 128]
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_FUSION_DECODING_H
#define TENON_CODEGEN_FUSION_DECODING_H

#include "Fusion/Fusion.h"

namespace tenon {

/// With up to so many rows, a product never stores a weight that it decodes.
constexpr int64_t maxRowsWithoutCopy = 128;

/// The ops that make `factor`, an operand of a contraction, if they decode it.
llvm::SmallVector<mlir::Operation *> findDecodingOps(mlir::OpOperand &factor);

/// Whether `factor` is made of fields, or mostly of bytes.
bool isDecoded(const Fusion &fusion, NodeId factor);

/// Whether the kernel's reductions are contractions side by side, and the first
/// decodes a factor to floats.
bool hasDecodedProducts(const Fusion &fusion);

/// The entries of the table that `load` reads, if data alone chooses among few;
/// else 0.
int countTableEntries(const Fusion &fusion, const Node &load);

/// Whether the address of `load` depends on data that changes along the sum.
bool isLoadedLate(const Fusion &fusion, const Node &load);

/// The loads of `factor` that are so.
int countLookups(const Fusion &fusion, NodeId factor);

/// The bytes that `factor` loads for each of its elements.
double countPackedBytes(const Fusion &fusion, NodeId factor);

/// Like getAlignedWidth, but elements that are packed need only divide `axis`.
int getPackedWidth(const Fusion &fusion, const Access &access, AxisId axis,
                   int limit);

/// About how many instructions an element of a decoded `factor` takes.
double weighDecoding(const Fusion &fusion, NodeId factor);

/// How neighbours along an axis fall on the elements of a tensor.
class Packing {
public:
  static constexpr int widest = 32;

  Packing(const Fusion &fusion, const Access &access, AxisId axis);

  /// The elements that the first `width` neighbours have between them.
  int countElements(int width) const;
  /// How many of those one aligned load takes, if it has room for `most`.
  int countPerLoad(int width, int most) const;
  /// The first neighbours whose elements fit so many `bytes`.
  int countWithin(int bytes) const;
  /// Those that have the same element.
  int countSharers() const;

private:
  llvm::SmallVector<int64_t, widest> list(int width) const;

  llvm::SmallVector<int64_t, widest> offsets;
  int elementBytes;
  int64_t alignment; ///< In elements.
};

} // namespace tenon

#endif // TENON_CODEGEN_FUSION_DECODING_H
