//===- Specialization.cpp - The class of a launch -------------------------===//

#include "tenon/Plan/Specialization.h"

#include "LaunchChecks.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/MathExtras.h"

#include <bit>
#include <limits>

using namespace tenon;
using llvm::AbsoluteValue;
using llvm::ArrayRef;
using llvm::Error;
using llvm::SmallVector;
using Layout = Specialization::Layout;

/// Sizes up to this one are compiled in.
constexpr uint64_t largestExactSize = 8;
/// No vector has more elements or bytes, so no larger divisor helps a kernel.
constexpr uint64_t largestDivisor = 16;
/// A product with a longer side than this both ways makes the buckets fine.
constexpr int64_t longestNarrowSide = 64;
/// A right factor with more elements than this is a weight.
constexpr uint64_t largestSmallFactor = 4096;
constexpr int64_t fewRows = 4, largeBatch = 1024;
constexpr uint64_t finestBucket = 32, fineBucketsPerOctave = 32;
constexpr uint64_t int64Max = std::numeric_limits<int64_t>::max();

SmallVector<Size> Specialization::getSizes(ArrayRef<SizeId> ids) const {
  return llvm::map_to_vector(ids, [&](SizeId id) { return sizes[id]; });
}

llvm::hash_code tenon::hash_value(const Layout &layout) {
  return llvm::hash_combine(llvm::hash_combine_range(layout.strides),
                            layout.alignment);
}

llvm::hash_code tenon::hash_value(const Specialization &specialization) {
  return llvm::hash_combine(llvm::hash_combine_range(specialization.sizes),
                            llvm::hash_combine_range(specialization.inputs),
                            llvm::hash_combine_range(specialization.results));
}

static int64_t getPowerOfTwoDivisor(uint64_t value) {
  return int64_t{1} << std::countr_zero(value | largestDivisor);
}

/// Small sizes, and those that are the only multiple of their divisor in their
/// bucket.
static bool isAloneInItsClass(uint64_t magnitude) {
  return magnitude <= largestExactSize || magnitude == largestDivisor ||
         magnitude == 2 * largestDivisor;
}

/// The symbol for `magnitude / divisor`. Its value is added to `symbols`.
static Symbol addSymbol(uint64_t magnitude, int64_t divisor, bool isFine,
                        std::vector<int64_t> &symbols) {
  auto divide = [&](uint64_t bound) {
    return static_cast<int64_t>(std::min(bound / divisor, int64Max));
  };
  uint64_t width = std::bit_ceil(magnitude) / 2;
  if (isFine && width > finestBucket)
    width = std::max(width / fineBucketsPerOctave, finestBucket);
  uint64_t bucketEnd = llvm::alignTo(magnitude, width);
  Symbol symbol{.id = static_cast<unsigned>(symbols.size()),
                .min = divide(bucketEnd - width) + 1,
                .max = divide(bucketEnd)};
  symbols.push_back(divide(magnitude));
  return symbol;
}

/// The class of a value that is related to no other.
static Size classifyValue(int64_t value, std::vector<int64_t> &symbols,
                          bool isFine = false) {
  uint64_t magnitude = AbsoluteValue(value);
  if (isAloneInItsClass(magnitude))
    return value;
  int64_t divisor = getPowerOfTwoDivisor(magnitude);
  return Size(value < 0 ? -divisor : divisor) *
         addSymbol(magnitude, divisor, isFine, symbols);
}

/// The class of two or more rows that meet a weight.
static Size classifyRows(int64_t value, std::vector<int64_t> &symbols,
                         bool isFine) {
  Symbol symbol = addSymbol(value, /*divisor=*/1, isFine, symbols);
  if (value <= fewRows)
    return Symbol{.id = symbol.id, .min = 2, .max = fewRows};
  return symbol;
}

/// The size along which a tensor is contiguous, unless it is a mere vector.
static std::optional<SizeId> findInnermost(ArrayRef<SizeId> ids,
                                           ArrayRef<int64_t> strides,
                                           ArrayRef<int64_t> values) {
  std::optional<SizeId> innermost;
  int longAxes = 0;
  for (auto [axis, id] : llvm::enumerate(ids)) {
    if (values[id] <= 1)
      continue;
    ++longAxes;
    if (strides.empty() || strides[axis] == 1)
      innermost = id;
  }
  return longAxes > 1 ? innermost : std::nullopt;
}

namespace {
/// Gives each size class its monomial.
class SizeClassifier {
public:
  SizeClassifier(const Signature &signature, ArrayRef<int64_t> values)
      : signature(signature), values(values), sizes(values.size()),
        hasVectors(values.size()), countsRows(values.size()) {}

  /// Keeps the divisor of the sizes along which `operands` are contiguous.
  void noteVectors(ArrayRef<Signature::Parameter> parameters,
                   ArrayRef<Operand> operands);
  std::vector<Size> run(std::vector<int64_t> &symbols);

private:
  bool hasAll(ArrayRef<SizeId> ids) const {
    return llvm::all_of(ids, [&](SizeId id) { return sizes[id].has_value(); });
  }
  void findRows();
  void findConstants();
  void multiplyFactors();

  const Signature &signature;
  ArrayRef<int64_t> values;
  std::vector<std::optional<Size>> sizes;
  SmallVector<bool> hasVectors, countsRows;
};
} // namespace

void SizeClassifier::noteVectors(ArrayRef<Signature::Parameter> parameters,
                                 ArrayRef<Operand> operands) {
  for (auto [index, parameter] : llvm::enumerate(parameters))
    if (std::optional<SizeId> id = findInnermost(
            parameter.sizes,
            operands.empty() ? ArrayRef<int64_t>() : operands[index].strides,
            values))
      hasVectors[*id] = true;
}

/// The rows of products with a weight, or the one factor of theirs that is not
/// 1. Several factors must be known closely, or their product would not be.
void SizeClassifier::findRows() {
  for (auto [rows, columns, steps, batch] : signature.matrices) {
    hasVectors[columns] = hasVectors[steps] = true;
    countsRows[rows] |=
        llvm::SaturatingMultiply<uint64_t>(values[columns], values[steps]) >
        largestSmallFactor;
  }
  for (const auto &[whole, factors] : signature.products)
    for (SizeId factor : factors)
      if (values[factor] == values[whole])
        countsRows[factor] = countsRows[whole] =
            countsRows[factor] || countsRows[whole];
  for (auto [id, value] : llvm::enumerate(values))
    countsRows[id] &= value > 1 && !hasVectors[id];
}

/// A reshape's types are valid only if a whole is static exactly when all its
/// factors are, so being constant spreads in both directions.
void SizeClassifier::findConstants() {
  for (auto [id, value] : llvm::enumerate(values))
    if (signature.sizes[id].isStatic ||
        (isAloneInItsClass(AbsoluteValue(value)) && !countsRows[id]))
      sizes[id] = value;
  // Rounding the sides of small matrices up could waste most of each tile.
  for (auto [rows, columns, steps, batch] : signature.matrices)
    if (batch && values[*batch] >= largeBatch &&
        std::min({values[rows], values[columns], values[steps]}) > 1 &&
        std::max({values[rows], values[columns], values[steps]}) <=
            longestNarrowSide)
      for (SizeId side : {rows, columns, steps})
        sizes[side] = values[side];

  for (bool changed = true; std::exchange(changed, false);) {
    for (const auto &[whole, factors] : signature.products) {
      if (sizes[whole].has_value() == hasAll(factors))
        continue;
      sizes[whole] = values[whole];
      for (SizeId factor : factors)
        sizes[factor] = values[factor];
      changed = true;
    }
  }
}

void SizeClassifier::multiplyFactors() {
  for (bool changed = true; std::exchange(changed, false);) {
    for (const auto &[whole, factors] : signature.products) {
      if (sizes[whole] || !hasAll(factors))
        continue;
      Size total = 1;
      for (SizeId factor : factors)
        total = total * sizes[factor].value_or(0);
      sizes[whole] = total;
      changed = true;
    }
  }
}

std::vector<Size> SizeClassifier::run(std::vector<int64_t> &symbols) {
  findRows();
  findConstants();
  bool isFine = llvm::any_of(signature.matrices, [&](auto matrix) {
    return std::min(values[matrix.rows], values[matrix.columns]) >
           longestNarrowSide;
  });
  auto classify = [&](SizeId id) {
    return countsRows[id] ? classifyRows(values[id], symbols, isFine)
                          : classifyValue(values[id], symbols, isFine);
  };

  SmallVector<bool> isProduct(values.size());
  for (const Signature::Product &product : signature.products)
    isProduct[product.whole] = true;
  for (auto [id, size] : llvm::enumerate(sizes))
    if (!size && !isProduct[id])
      size = classify(id);
  multiplyFactors();

  // What is left depends on itself, as in n = n * 1. A symbol ends the cycle.
  std::vector<Size> result;
  for (auto [id, size] : llvm::enumerate(sizes)) {
    if (!size) {
      size = classify(id);
      multiplyFactors();
    }
    result.push_back(size.value_or(0));
  }
  return result;
}

static Layout classifyLayout(const Operand &tensor, ArrayRef<Size> sizes,
                             std::vector<int64_t> &symbols) {
  if (isEmpty(tensor))
    return {denseStrides(sizes), largestDivisor};
  Layout layout{denseStrides(sizes), getPowerOfTwoDivisor(tensor.address)};
  if (tensor.strides.empty())
    return layout;

  auto getStep = [&](size_t axis) {
    return AbsoluteValue(tensor.strides[axis]);
  };
  auto getSign = [&](size_t axis) { return tensor.strides[axis] < 0 ? -1 : 1; };
  // From the finest stride outwards, so that each can build on those before.
  SmallVector<size_t> axes;
  for (auto [axis, size] : llvm::enumerate(tensor.sizes))
    if (size > 1)
      axes.push_back(axis);
  std::ranges::sort(
      axes, {}, [&](size_t axis) { return std::pair(getStep(axis), axis); });

  for (auto [position, axis] : llvm::enumerate(axes)) {
    ArrayRef<size_t> finer = ArrayRef(axes).take_front(position);
    uint64_t step = getStep(axis);
    const size_t *inner = llvm::find_if(finer, [&](size_t other) {
      return getStep(other) * tensor.sizes[other] == step;
    });
    layout.strides[axis] = inner == finer.end()
                               ? classifyValue(tensor.strides[axis], symbols)
                               : layout.strides[*inner] * sizes[*inner] *
                                     (getSign(*inner) * getSign(axis));
  }
  return layout;
}

static std::vector<Layout>
classifyLayouts(ArrayRef<Signature::Parameter> parameters,
                ArrayRef<Operand> operands, Classification &launch) {
  std::vector<Layout> layouts(parameters.size());
  for (auto [index, parameter] : llvm::enumerate(parameters))
    if (parameter.isTensor)
      layouts[index] = classifyLayout(
          operands.empty() ? Operand{parameter.type} : operands[index],
          launch.specialization.getSizes(parameter.sizes), launch.symbols);
  return layouts;
}

llvm::Expected<Classification> tenon::classify(const Signature &signature,
                                               ArrayRef<Operand> inputs,
                                               ArrayRef<Operand> outputs) {
  if (Error error = checkInputs(signature, inputs))
    return error;
  llvm::Expected<SmallVector<int64_t>> values =
      evaluateSizes(signature, inputs);
  if (!values)
    return values.takeError();

  Classification launch;
  for (const Signature::Parameter &result : signature.results)
    launch.resultShapes.push_back(llvm::map_to_vector(
        result.sizes, [&](SizeId id) { return (*values)[id]; }));
  if (Error error = checkOutputs(signature, outputs, launch.resultShapes))
    return error;

  Specialization &found = launch.specialization;
  SizeClassifier classifier(signature, *values);
  classifier.noteVectors(signature.inputs, inputs);
  classifier.noteVectors(signature.results, outputs);
  found.sizes = classifier.run(launch.symbols);
  found.inputs = classifyLayouts(signature.inputs, inputs, launch);
  found.results = classifyLayouts(signature.results, outputs, launch);
  return launch;
}
