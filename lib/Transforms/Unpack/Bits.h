//===- Bits.h - Where each bit of an integer comes from ---------*- C++ -*-===//

#ifndef TENON_LIB_TRANSFORMS_UNPACK_BITS_H
#define TENON_LIB_TRANSFORMS_UNPACK_BITS_H

#include "Constants.h"

namespace tenon::unpack {

constexpr llvm::StringLiteral rewriteName = "shifts-to-unpack";

/// As many as an i64 has.
constexpr int64_t maxFields = 32;

/// A tensor as views, casts, shifts and masks of `source`.
struct Chain {
  /// Goes back as far as it can.
  explicit Chain(mlir::Value tensor);

  /// Drops all but the last `count` steps.
  void keep(size_t count);
  /// The same, but keeps what follows those if it only widens a narrower word.
  void keepWithExtensions(size_t count);

  mlir::Value result, source;
  llvm::SmallVector<mlir::Operation *> steps; ///< The last comes first.
};

/// Whether `op` can be a step that is not a view.
bool movesBits(mlir::Operation *op);

/// Whether a step does the same to every element.
bool isUniform(mlir::Operation *step);

/// Field `number` of those of `width` bits, extended by zeros or its sign.
struct Field {
  int64_t number;
  unsigned width;
  bool isSigned;
};

/// For each bit of an integer, which bit of a word it copies, if any.
class Bits {
public:
  explicit Bits(mlir::Value word);

  /// Applies the steps, the last first. The constants of those that are not
  /// uniform are taken at `at`. Returns whether each bit is still a copy or 0.
  bool apply(llvm::ArrayRef<mlir::Operation *> steps, const Position &at = {});

  std::optional<Field> getField() const;

private:
  static constexpr int zero = -1;

  bool apply(mlir::Operation *step, const Position &at);
  void shiftRight(unsigned distance, bool isSigned);
  void mask(const llvm::APInt &kept);

  llvm::SmallVector<int, 64> sources;
};

} // namespace tenon::unpack

#endif // TENON_LIB_TRANSFORMS_UNPACK_BITS_H
