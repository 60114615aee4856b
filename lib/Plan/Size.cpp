//===- Size.cpp - What a kernel knows of a size or stride -----------------===//

#include "tenon/Plan/Size.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MathExtras.h"

#include <algorithm>
#include <limits>

using namespace tenon;

/// Only an empty tensor, or a loose bound, has a product that saturates.
static int64_t saturatingMultiply(int64_t lhs, int64_t rhs) {
  int64_t product = 0;
  return llvm::MulOverflow(lhs, rhs, product)
             ? std::numeric_limits<int64_t>::max()
             : product;
}

static int64_t getBound(const Size &size, int64_t Symbol::*end) {
  int64_t factor = size.getFactor();
  int64_t bound = saturatingMultiply(factor, factor < 0 ? -1 : 1);
  for (const Symbol &symbol : size.getSymbols())
    bound = saturatingMultiply(bound, symbol.*end);
  return bound;
}

int64_t Size::min() const { return getBound(*this, &Symbol::min); }

int64_t Size::max() const { return getBound(*this, &Symbol::max); }

std::optional<Size> Size::divide(const Size &divisor) const {
  if (divisor.factor == 0 || !isMultipleOf(divisor.factor))
    return std::nullopt;
  if (factor != 0 && !std::ranges::includes(symbols, divisor.symbols))
    return std::nullopt;
  Size quotient = factor / divisor.factor;
  std::ranges::set_difference(symbols, divisor.symbols,
                              std::back_inserter(quotient.symbols));
  return quotient;
}

namespace tenon {
Size operator*(const Size &lhs, const Size &rhs) {
  Size result = saturatingMultiply(lhs.factor, rhs.factor);
  if (result.factor != 0)
    std::ranges::merge(lhs.symbols, rhs.symbols,
                       std::back_inserter(result.symbols));
  return result;
}
} // namespace tenon

Size tenon::product(llvm::ArrayRef<Size> sizes) {
  Size result = 1;
  for (const Size &size : sizes)
    result = result * size;
  return result;
}

llvm::SmallVector<Size> tenon::denseStrides(llvm::ArrayRef<Size> sizes) {
  llvm::SmallVector<Size> strides;
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    strides.push_back(product(sizes.drop_front(axis + 1)));
  return strides;
}

llvm::hash_code tenon::hash_value(const Size &size) {
  llvm::hash_code hash = llvm::hash_value(size.getFactor());
  for (const Symbol &symbol : size.getSymbols())
    hash = llvm::hash_combine(hash, symbol.id, symbol.min, symbol.max);
  return hash;
}

llvm::hash_code tenon::hash_value(llvm::ArrayRef<Size> sizes) {
  return llvm::hash_combine_range(sizes);
}

llvm::raw_ostream &tenon::operator<<(llvm::raw_ostream &os, const Size &size) {
  llvm::ListSeparator times(" * ");
  if (size.getFactor() != 1 || size.isConstant())
    os << times << size.getFactor();
  for (const Symbol &symbol : size.getSymbols())
    os << times << 's' << symbol.id << '[' << symbol.min << ", " << symbol.max
       << ']';
  return os;
}
