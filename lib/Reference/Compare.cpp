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

Comparison compare(const HostTensor &expected, const HostView &actual) {
  ElementType type = expected.type;
  Reader reader(Tensor(type, actual));
  Comparison comparison;
  for (auto [position, tolerance] : llvm::enumerate(expected.tolerances)) {
    Element got = reader.next();
    if (tolerance == unbounded) {
      ++comparison.undetermined;
      continue;
    }
    Element want = load(type, &expected.bytes[position * getBytes(type)]);
    double error = getError(type, got, want);
    comparison.maxError = std::max(comparison.maxError, error);
    if (error > tolerance && comparison.mismatches++ == 0)
      comparison.firstMismatch =
          describe(expected, static_cast<int64_t>(position), got, want);
  }
  return comparison;
}

Comparison compare(HostTensor expected, const HostTensor &actual) {
  for (auto [own, other] :
       llvm::zip_equal(expected.tolerances, actual.tolerances))
    own =
        std::max(own, other) == unbounded ? std::min(own, other) : own + other;
  return compare(
      expected,
      HostView{actual.bytes.data(), {countElements(actual.sizes)}, {1}});
}

} // namespace tenon::reference
