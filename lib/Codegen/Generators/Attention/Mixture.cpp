//===- Mixture.cpp - Attention over some of the keys ----------------------===//

#include "Generators/Attention/Mixture.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>
#include <numbers>

using namespace mlir;
using namespace tenon;
using namespace tenon::attention;

Value attention::getReal(KernelBuilder &k, float number) {
  return arith::ConstantOp::create(k, k.getF32FloatAttr(number));
}

Scales::Scales(KernelBuilder &k, Value largest) : k(k) {
  Value isEmpty = arith::CmpFOp::create(k, arith::CmpFPredicate::OEQ, largest,
                                        getReal(k, -INFINITY));
  shift = k.select(isEmpty, getReal(k, 0), largest);
}

Value Scales::weigh(Value score) const {
  Value distance = arith::SubFOp::create(k, score, shift);
  return math::Exp2Op::create(
      k, arith::MulFOp::create(k, distance,
                               getReal(k, std::numbers::log2e_v<float>)));
}

Mixture Mixture::getEmpty(KernelBuilder &k, int columns) {
  Value zero = getReal(k, 0);
  return {getReal(k, -INFINITY), zero, Values(columns, zero)};
}

Mixture Mixture::merge(KernelBuilder &k, ArrayRef<Mixture> parts) {
  if (parts.size() == 1)
    return parts.front();
  Mixture whole = getEmpty(k, static_cast<int>(parts.front().sums.size()));
  // As a tree, which has the shortest wait.
  Values maxima = llvm::map_to_vector(parts, std::mem_fn(&Mixture::largest));
  for (size_t next = 0; next + 1 < maxima.size(); next += 2)
    maxima.push_back(
        arith::MaximumFOp::create(k, maxima[next], maxima[next + 1]));
  whole.largest = maxima.back();

  Scales scales(k, whole.largest);
  for (const Mixture &part : parts) {
    Value weight = scales.weigh(part.largest);
    whole.total = LLVM::FMAOp::create(k, weight, part.total, whole.total);
    for (auto [sum, term] : llvm::zip_equal(whole.sums, part.sums))
      sum = LLVM::FMAOp::create(k, weight, term, sum);
  }
  return whole;
}

Values Mixture::flatten(ArrayRef<Mixture> rows) {
  Values values;
  for (const Mixture &row : rows) {
    values.append({row.largest, row.total});
    values.append(row.sums);
  }
  return values;
}

Mixtures Mixture::unflatten(ValueRange values, int columns) {
  Mixtures rows;
  for (; !values.empty(); values = values.drop_front(2 + columns))
    rows.push_back({values[0], values[1], Values(values.slice(2, columns))});
  return rows;
}
