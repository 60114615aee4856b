//===- Expr.h - Integer expressions evaluated at planning -------*- C++ -*-===//

#ifndef TENON_PLAN_EXPR_H
#define TENON_PLAN_EXPR_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

#include <cstdint>
#include <optional>
#include <vector>

namespace tenon {

/// Names an expression of an ExprTable.
enum class Expr : uint32_t {};

/// Expressions over 64-bit variables. Operands precede their users, so one
/// forward sweep evaluates the whole table.
class ExprTable {
public:
  enum class Op : uint8_t {
    Constant,
    Variable,
    Add,
    Sub,
    Mul,
    Div, ///< Rounds towards zero.
    FloorDiv,
    CeilDiv,
    Rem, ///< Has the sign of the dividend.
    Min,
    Max,
  };

  /// The value of each expression. One that overflows or divides by zero has
  /// none, and neither have its users.
  class Values {
  public:
    std::optional<int64_t> operator[](Expr expr) const {
      return values[static_cast<uint32_t>(expr)];
    }

  private:
    friend ExprTable;
    llvm::SmallVector<std::optional<int64_t>, 32> values;
  };

  struct Node {
    Op op;
    Expr lhs{}, rhs{};
    int64_t payload = 0; ///< The constant, or the variable's index.
  };

  ExprTable() = default;
  explicit ExprTable(std::vector<Node> nodes) : nodes(std::move(nodes)) {}
  llvm::ArrayRef<Node> getNodes() const { return nodes; }

  Expr constant(int64_t value);
  Expr variable(unsigned index);
  Expr binary(Op op, Expr lhs, Expr rhs);

  Values evaluate(llvm::ArrayRef<int64_t> variables) const;

private:
  Expr append(Node node);

  std::vector<Node> nodes;
};

} // namespace tenon

#endif // TENON_PLAN_EXPR_H
