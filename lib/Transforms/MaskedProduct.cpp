//===- MaskedProduct.cpp - A product that leaves terms out ----------------===//
//
// A matrix instruction skips no term, and 0 * inf is NaN. So the product gets
// only the finite values, and two more count the others that each row sees:
//
//   %o = matmul %p, %v   ->   %o = matmul %p, (%v if it is finite, else 0)
//                             %o += +inf if matmul(%mask, %v == +inf) > 0
//                             %o += -inf if matmul(%mask, %v == -inf) > 0
//
// NaN counts as both, which is also their sum.
//
//===----------------------------------------------------------------------===//

#include "MaskedProduct.h"

#include "Rewriting.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>

using namespace mlir;
using namespace tenon;
using arith::CmpFPredicate;

Value tenon::maskProduct(Operation *product, Value mask) {
  ImplicitLocOpBuilder b(product->getLoc(), product);
  auto fill = [&](Value like, double number) {
    return createFullLike(b, b.getLoc(), like,
                          b.getFloatAttr(getElementTypeOrSelf(like), number));
  };
  // Most chips have a matrix instruction for f16.
  auto toFactor = [&](Value tests) -> Value {
    Type type = getTensorType(tests).clone(b.getF16Type());
    return arith::UIToFPOp::create(b, type, tests);
  };
  auto multiply = [&](Value left, Value right, Type element) {
    Operation *copy = b.clone(*product);
    copy->setOperands({left, right});
    Value result = copy->getResult(0);
    result.setType(getTensorType(result).clone(element));
    return result;
  };

  Value plain = product->getResult(0), values = product->getOperand(1);
  Value finite = values, isLive = toFactor(mask);
  SmallVector<std::pair<double, Value>, 2> counts;
  for (double infinity : {INFINITY, -INFINITY}) {
    Value isSo = arith::CmpFOp::create(b, CmpFPredicate::UEQ, values,
                                       fill(values, infinity));
    finite = arith::SelectOp::create(b, isSo, fill(values, 0), finite);
    counts.emplace_back(infinity,
                        multiply(isLive, toFactor(isSo), b.getF32Type()));
  }
  Value sum =
      multiply(product->getOperand(0), finite, getElementTypeOrSelf(plain));
  for (auto [infinity, count] : counts) {
    Value isSeen =
        arith::CmpFOp::create(b, CmpFPredicate::OGT, count, fill(count, 0));
    Value more = arith::AddFOp::create(b, sum, fill(sum, infinity));
    sum = arith::SelectOp::create(b, isSeen, more, sum);
  }
  plain.replaceAllUsesWith(sum);
  product->erase();
  return sum;
}
