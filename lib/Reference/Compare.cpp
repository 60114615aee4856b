//===- Compare.cpp - Holds a result against the evaluator's ---------------===//

#include "Tensor.h"
#include "tenon/Reference/Evaluator.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

namespace tenon::reference {

static double getError(ElementType type, Element got, Element want) {
  if (isFloat(type))
    return distance(got.real, want.real);
  // Subtracted as integers, since doubles cannot tell large ones apart.
  auto [low, high] = std::minmax(got.integer, want.integer);
  return static_cast<double>(static_cast<uint64_t>(high) -
                             static_cast<uint64_t>(low));
}

static Shape getIndices(llvm::ArrayRef<int64_t> sizes, int64_t position) {
  Shape indices(sizes.size());
  for (auto [index, size] : llvm::reverse(llvm::zip_equal(indices, sizes))) {
    index = position % size;
    position /= size;
  }
  return indices;
}

static std::string describe(const HostTensor &expected, int64_t position,
                            Element got, Element want) {
  std::string text;
  llvm::raw_string_ostream os(text);
  Shape indices = getIndices(expected.sizes, position);
  os << llvm::formatv("at [{0}]: ", llvm::iterator_range(indices));
  if (!isFloat(expected.type)) {
    os << "got " << got.integer << ", expected " << want.integer;
    return text;
  }
  int digits = expected.type == ElementType::F64 ? 17 : 9;
  os << llvm::format("got %.*g, expected %.*g within %.2g", digits, got.real,
                     digits, want.real, expected.tolerances[position]);
  return text;
}

/// Passing says nothing about floats if zeros would pass as well, unless they
/// are the very result.
static Comparison compare(const HostTensor &expected, const HostView &actual,
                          bool zerosDiffer) {
  ElementType type = expected.type;
  Reader reader(Tensor(type, actual));
  Comparison comparison;
  bool rejectsZeros = !isFloat(type);
  std::string firstVague;
  for (auto [position, tolerance] : llvm::enumerate(expected.tolerances)) {
    Element got = reader.next();
    if (tolerance == unbounded) {
      ++comparison.undetermined;
      continue;
    }
    Element want = load(type, &expected.bytes[position * getBytes(type)]);
    auto locate = [&] {
      return describe(expected, static_cast<int64_t>(position), got, want);
    };
    double error = getError(type, got, want);
    comparison.maxError = std::max(comparison.maxError, error);
    bool isExact = zerosDiffer && isFloat(type) && tolerance == 0;
    bool differs =
        isExact ? !isIdentical(got.real, want.real) : error > tolerance;
    if (differs && comparison.mismatches++ == 0)
      comparison.firstMismatch = locate();

    rejectsZeros = rejectsZeros || distance(want.real, 0) > 2 * tolerance;
    if (!rejectsZeros && firstVague.empty() && (want.real != 0 || error > 0))
      firstVague = locate();
  }

  if (comparison.undetermined == std::ssize(expected.tolerances) &&
      comparison.undetermined != 0)
    comparison.blindness =
        llvm::formatv("none of its {0} element(s) is determined, so any value "
                      "would pass",
                      comparison.undetermined);
  else if (!rejectsZeros && !firstVague.empty())
    comparison.blindness =
        "rounding could change every element by half or more, as " + firstVague;
  return comparison;
}

Comparison compare(const HostTensor &expected, const HostView &actual) {
  return compare(expected, actual, /*zerosDiffer=*/false);
}

Comparison compare(HostTensor expected, const HostTensor &actual,
                   bool refines) {
  for (auto [own, other] :
       llvm::zip_equal(expected.tolerances, actual.tolerances)) {
    bool isExcused = refines && (own == unbounded || !actual.isUnique);
    own = std::max(own, other) == unbounded && !isExcused ? std::min(own, other)
                                                          : own + other;
  }
  return compare(
      expected,
      HostView{actual.bytes.data(), {countElements(actual.sizes)}, {1}},
      expected.isUnique && actual.isUnique);
}

} // namespace tenon::reference
