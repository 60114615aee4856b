//===- Selection.cpp - Constant indices as views --------------------------===//

#include "Selection.h"

#include "../Rewriting.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace tenon::unpack {

std::optional<Selection> Selection::find(ArrayRef<int64_t> indices) {
  Selection found;
  found.least = *llvm::min_element(indices);
  found.count = std::ssize(indices);
  for (int64_t step = 1; step < found.count;) {
    Digit digit = {1, indices[step] - indices[0]};
    while (digit.size * step < found.count &&
           indices[digit.size * step] == indices[0] + digit.size * digit.stride)
      ++digit.size;
    int64_t inner = std::exchange(step, step * digit.size);
    if (digit.stride == 0 || found.count % step != 0)
      return std::nullopt;
    for (int64_t i : llvm::seq(inner, found.count))
      if (i % step >= inner && indices[i] != indices[i - inner] + digit.stride)
        return std::nullopt;
    found.digits.insert(found.digits.begin(), digit);
  }
  if (found.digits.empty())
    found.digits.push_back({1, 1});

  auto getLength = [&](int64_t digit) {
    return std::abs(found.digits[digit].stride);
  };
  found.bySource = llvm::to_vector(llvm::seq(std::ssize(found.digits)));
  std::ranges::sort(found.bySource, std::greater(), getLength);
  for (auto [outer, inner] :
       llvm::zip(found.bySource, llvm::drop_begin(found.bySource)))
    if (getLength(outer) != getLength(inner) * found.digits[inner].size)
      return std::nullopt;
  return found;
}

static SmallVector<OpFoldResult> getSizes(ImplicitLocOpBuilder &b,
                                          Value tensor) {
  SmallVector<OpFoldResult> sizes;
  for (auto [axis, size] : llvm::enumerate(getTensorType(tensor).getShape()))
    if (ShapedType::isStatic(size))
      sizes.push_back(b.getIndexAttr(size));
    else
      sizes.push_back(
          createSize(b, b.getLoc(), Axis{tensor, static_cast<int64_t>(axis)}));
  return sizes;
}

static Value slice(ImplicitLocOpBuilder &b, Value tensor, int64_t axis,
                   int64_t first, int64_t count, int64_t stride) {
  if (stride == 1 && count == getTensorType(tensor).getDimSize(axis))
    return tensor;
  SmallVector<OpFoldResult> sizes = getSizes(b, tensor);
  SmallVector<OpFoldResult> offsets(sizes.size(), b.getIndexAttr(0));
  SmallVector<OpFoldResult> strides(sizes.size(), b.getIndexAttr(1));
  offsets[axis] = b.getIndexAttr(first);
  sizes[axis] = b.getIndexAttr(count);
  strides[axis] = b.getIndexAttr(stride);
  return tensor::ExtractSliceOp::create(b, tensor, offsets, sizes, strides);
}

/// The groups of `rank` axes in which only `count` from `axis` on are together.
static SmallVector<ReassociationIndices> group(int64_t rank, int64_t axis,
                                               int64_t count) {
  SmallVector<ReassociationIndices> groups;
  for (int64_t next : llvm::seq(rank))
    (next > axis && next < axis + count ? groups.back() : groups.emplace_back())
        .push_back(next);
  return groups;
}

Value mergeAxes(ImplicitLocOpBuilder &b, Value tensor, int64_t axis,
                int64_t count) {
  if (count == 1)
    return tensor;
  return tensor::CollapseShapeOp::create(
      b, tensor, group(getTensorType(tensor).getRank(), axis, count));
}

static Value splitAxis(ImplicitLocOpBuilder &b, Value tensor, int64_t axis,
                       ArrayRef<int64_t> factors) {
  if (factors.size() == 1)
    return tensor;
  SmallVector<OpFoldResult> sizes = getSizes(b, tensor);
  SmallVector<OpFoldResult> parts =
      getAsIndexOpFoldResult(b.getContext(), factors);
  sizes.insert(sizes.erase(sizes.begin() + axis), parts.begin(), parts.end());
  return tensor::ExpandShapeOp::create(
      b, getTensorType(tensor).clone(decomposeMixedValues(sizes).first), tensor,
      group(std::ssize(sizes), axis, std::ssize(factors)), sizes);
}

static Value transpose(ImplicitLocOpBuilder &b, Value tensor,
                       ArrayRef<int64_t> permutation) {
  if (isIdentityPermutation(permutation))
    return tensor;
  RankedTensorType type = getTensorType(tensor);
  return TransposeOp::create(
      b, type.clone(applyPermutation(type.getShape(), permutation)), tensor,
      permutation);
}

Value broadcast(ImplicitLocOpBuilder &b, Value tensor, ArrayRef<int64_t> axes,
                ArrayRef<int64_t> shape, ValueRange sizes) {
  return BroadcastOp::create(b, getTensorType(tensor).clone(shape), tensor,
                             axes, sizes);
}

Value moveLastAxis(ImplicitLocOpBuilder &b, Value tensor, int64_t axis) {
  auto order = llvm::to_vector(llvm::seq(getTensorType(tensor).getRank()));
  std::rotate(order.begin() + axis, order.end() - 1, order.end());
  return transpose(b, tensor, order);
}

Value Selection::apply(ImplicitLocOpBuilder &b, Value tensor,
                       int64_t axis) const {
  tensor = slice(b, tensor, axis, least, count,
                 std::abs(digits[bySource.back()].stride));
  tensor = splitAxis(b, tensor, axis,
                     llvm::map_to_vector(bySource, [&](int64_t digit) {
                       return digits[digit].size;
                     }));
  auto order = llvm::to_vector(llvm::seq(getTensorType(tensor).getRank()));
  for (auto [place, digit] : llvm::enumerate(bySource)) {
    auto [size, stride] = digits[digit];
    order[axis + digit] = axis + static_cast<int64_t>(place);
    if (stride < 0)
      tensor = slice(b, tensor, order[axis + digit], size - 1, size, -1);
  }
  return mergeAxes(b, transpose(b, tensor, order), axis, std::ssize(digits));
}

} // namespace tenon::unpack
