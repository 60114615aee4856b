//===- Mixture.cpp - Attention over some of the keys ----------------------===//

#include "Generators/Attention/Mixture.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <limits>
#include <numbers>

using namespace mlir;
using namespace tenon;
using namespace tenon::attention;

Value attention::getReal(KernelBuilder &k, float number) {
  return arith::ConstantOp::create(k, k.getF32FloatAttr(number));
}

/// exp(-`distance`). The fastest exp2 has no subnormal results, but its square
/// does.
static Value decay(KernelBuilder &k, Value distance) {
  Value half = arith::MulFOp::create(
      k, distance, getReal(k, -std::numbers::log2e_v<float> / 2));
  Value root = math::Exp2Op::create(k, half, arith::FastMathFlags::afn);
  return arith::MulFOp::create(k, root, root);
}

Value attention::getWeight(KernelBuilder &k, Value score, Value largest) {
  return decay(k, arith::SubFOp::create(k, largest, score));
}

Mixture Mixture::getEmpty(KernelBuilder &k, int columns) {
  Value zero = getReal(k, 0);
  return {getReal(k, std::numeric_limits<float>::lowest()), zero,
          Values(columns, zero)};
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

  for (const Mixture &part : parts)
    whole.add(k, part, getWeight(k, part.largest, whole.largest));
  return whole;
}

Mixture Mixture::fold(KernelBuilder &k, ArrayRef<Mixture> parts) {
  Mixture whole = parts.front();
  Value one = getReal(k, 1);
  for (const Mixture &part : parts.drop_front()) {
    Value rise = arith::SubFOp::create(k, part.largest, whole.largest);
    Value lesser = decay(k, math::AbsFOp::create(k, rise));
    Value rises = arith::CmpFOp::create(k, arith::CmpFPredicate::OGT,
                                        part.largest, whole.largest);
    whole.largest = arith::MaximumFOp::create(k, whole.largest, part.largest);
    whole.scale(k, k.select(rises, lesser, one));
    whole.add(k, part, k.select(rises, one, lesser));
  }
  return whole;
}

void Mixture::scale(KernelBuilder &k, Value factor) {
  total = arith::MulFOp::create(k, total, factor);
  for (Value &sum : sums)
    sum = arith::MulFOp::create(k, sum, factor);
}

void Mixture::add(KernelBuilder &k, const Mixture &part, Value factor) {
  total = LLVM::FMAOp::create(k, factor, part.total, total);
  for (auto [sum, term] : llvm::zip_equal(sums, part.sums))
    sum = LLVM::FMAOp::create(k, factor, term, sum);
}

Values Mixture::flatten(ArrayRef<Mixture> rows) {
  Values values;
  for (const Mixture &row : rows) {
    values.append({row.largest, row.total});
    values.append(row.sums);
  }
  return values;
}

ValueRange Mixture::assign(ValueRange values) {
  largest = values[0];
  total = values[1];
  sums = Values(values.slice(2, sums.size()));
  return values.drop_front(2 + sums.size());
}
