//===- Footprint.cpp - The bytes that a strided tensor occupies -----------===//
//
// Walk up one tensor from its lowest byte, and down the other from its highest.
// They overlap if the walks can meet, that is, if steps along the axes of both
// can add up to the distance between those bytes. For the halves of a matrix of
// 3 x 8 bytes, the distance is 23:
//
//   8 * (up to 2 + 2 rows) + 1 * (up to 3 + 3 columns) = 23     has no solution
//
//===----------------------------------------------------------------------===//

#include "Footprint.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <numeric>

using namespace tenon;
using llvm::ArrayRef;
using Axis = Footprint::Axis;
using Axes = llvm::SmallVector<Axis, 16>;

constexpr int maxSearchSteps = 1 << 16;

static uint64_t getReach(ArrayRef<Axis> axes) {
  uint64_t reach = 0;
  for (Axis axis : axes)
    reach += axis.bytes * axis.count;
  return reach;
}

/// Folds each axis into a finer one that leaves no gap between its steps.
static Axes merge(Axes axes) {
  std::ranges::sort(axes, {}, &Axis::bytes);
  Axes merged;
  for (Axis axis : axes) {
    Axis *finer = llvm::find_if(merged, [&](Axis other) {
      return axis.bytes <= (other.count + 1) * other.bytes &&
             axis.bytes % other.bytes == 0;
    });
    if (finer == merged.end())
      merged.push_back(axis);
    else
      finer->count += axis.bytes / finer->bytes * axis.count;
  }
  return merged;
}

/// However the axes are divided into coarse and fine, the fine ones must cover
/// the remainder that the coarse ones leave.
static bool coversRemainders(ArrayRef<Axis> axes, uint64_t distance) {
  uint64_t divisor = 0, fineReach = getReach(axes);
  for (Axis axis : llvm::reverse(axes)) {
    divisor = std::gcd(divisor, axis.bytes);
    fineReach -= axis.bytes * axis.count;
    if (distance % divisor > fineReach)
      return false;
  }
  return true;
}

/// Whether steps along `axes`, which start with the finest, can add up to
/// `distance`. Tries each number of steps along the coarsest.
static Overlap findSteps(ArrayRef<Axis> axes, uint64_t distance, int &budget) {
  if (axes.empty())
    return distance == 0 ? Overlap::Yes : Overlap::No;
  if (!coversRemainders(axes, distance))
    return Overlap::No;

  Axis coarsest = axes.consume_back();
  uint64_t beyondReach = distance - std::min(distance, getReach(axes));
  uint64_t most = std::min(coarsest.count, distance / coarsest.bytes);
  for (uint64_t steps = llvm::divideCeil(beyondReach, coarsest.bytes);
       steps <= most; ++steps) {
    if (--budget < 0)
      return Overlap::Maybe;
    Overlap found = findSteps(axes, distance - steps * coarsest.bytes, budget);
    if (found != Overlap::No)
      return found;
  }
  return Overlap::No;
}

Footprint::Footprint(uint64_t elementBytes, ArrayRef<int64_t> sizes,
                     ArrayRef<int64_t> strides) {
  if (llvm::is_contained(sizes, 0))
    return;
  this->elementBytes = above = elementBytes;
  for (auto [size, stride] : llvm::zip_equal(sizes, strides)) {
    if (size == 1)
      continue;
    Axis axis{llvm::AbsoluteValue(stride) * elementBytes,
              static_cast<uint64_t>(size - 1)};
    (stride < 0 ? below : above) += axis.bytes * axis.count;
    axes.push_back(axis);
  }
  std::ranges::sort(axes, {}, &Axis::bytes);
}

/// Two indices that collide are at least a step apart along some coarsest axis,
/// and make up for that along the finer ones, in either direction.
Overlap Footprint::overlapsItself() const {
  int budget = maxSearchSteps;
  for (auto [index, axis] : llvm::enumerate(axes)) {
    if (axis.bytes == 0)
      return Overlap::Yes;
    ArrayRef<Axis> finer = ArrayRef(axes).take_front(index);
    uint64_t reach = getReach(finer);
    if (reach < axis.bytes)
      continue;
    Axes differences = {{axis.bytes, axis.count - 1}};
    for (Axis other : finer)
      differences.push_back({other.bytes, 2 * other.count});
    Overlap found = findSteps(merge(differences), reach - axis.bytes, budget);
    if (found != Overlap::No)
      return found;
  }
  return Overlap::No;
}

Overlap Footprint::overlaps(uintptr_t address, const Footprint &other,
                            uintptr_t otherAddress) const {
  auto [begin, end] = getBounds(address);
  auto [otherBegin, otherEnd] = other.getBounds(otherAddress);
  if (std::min(end, otherEnd) <= std::max(begin, otherBegin))
    return Overlap::No;

  Axes both = {{1, elementBytes - 1 + other.elementBytes - 1}};
  for (Axis axis : llvm::concat<const Axis>(axes, other.axes))
    if (axis.bytes != 0)
      both.push_back(axis);
  int budget = maxSearchSteps;
  return findSteps(merge(both), otherEnd - 1 - begin, budget);
}
