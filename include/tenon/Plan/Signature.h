//===- Signature.h - What a program asks of a launch ------------*- C++ -*-===//
//
// A signature is all that planning needs of a program: its inputs and results,
// how each size follows from the launch, and what must hold between sizes.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_PLAN_SIGNATURE_H
#define TENON_PLAN_SIGNATURE_H

#include "tenon/Plan/ElementType.h"
#include "tenon/Plan/Expr.h"

#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace tenon {

/// Indexes `Signature::sizes` and `Specialization::sizes`.
using SizeId = unsigned;

struct Signature {
  /// An input or a result.
  struct Parameter {
    bool isTensor;
    ElementType type;
    std::string name;                ///< "%w", or empty.
    llvm::SmallVector<SizeId> sizes; ///< One for each axis.
    /// What reads an input as signed, if anything does: "arith.extsi at f:3:8".
    std::string signedRead;
    /// The input whose memory a result is declared to take.
    std::optional<unsigned> inPlace;
    /// Whether an input is declared to have no writer in flight at a launch.
    bool isSettled = false;
  };

  /// Sizes, slice operands and other index values that are equal in every
  /// launch that passes the checks.
  struct SizeClass {
    Expr value;
    bool isStatic; ///< Whether the program's text fixes the value.
  };

  /// A reshape splits `whole` into `factors`, or merges them into it.
  struct Product {
    SizeId whole;
    llvm::SmallVector<SizeId, 4> factors;
  };

  /// A contraction whose results are matrices.
  struct Matrix {
    SizeId rows, columns, steps;
    std::optional<SizeId> batch;
  };

  /// Passes if both sides have a value and stand in the relation.
  struct Check {
    enum class Relation : uint8_t { Equal, AtMost };

    Expr lhs;
    Relation relation;
    Expr rhs;
    /// Text, and expressions to print. An earlier check has failed unless each
    /// of those has a value.
    std::vector<std::variant<std::string, Expr>> message;
  };

  /// "input 1 (%w)".
  std::string describeInput(size_t index) const;

  std::vector<Parameter> inputs, results;
  /// The variables are, input by input, the size of each axis of a tensor and
  /// the value of an index.
  ExprTable exprs;
  std::vector<SizeClass> sizes;
  std::vector<Product> products;
  std::vector<Matrix> matrices;
  /// In program order, so that the first to fail names the cause.
  std::vector<Check> checks;
};

} // namespace tenon

#endif // TENON_PLAN_SIGNATURE_H
