//===- Neighbours.h - The schedules next to one -----------------*- C++ -*-===//

#ifndef TENON_CODEGEN_GENERATORS_NEIGHBOURS_H
#define TENON_CODEGEN_GENERATORS_NEIGHBOURS_H

#include "Generators/Generator.h"

namespace tenon {

inline llvm::SmallVector<int> vary(int count) {
  return {count / 2, count * 2, count * 3 / 4, count * 3 / 2};
}

inline llvm::SmallVector<bool> vary(bool flag) { return {!flag}; }

inline llvm::SmallVector<Combine> vary(Combine) {
  return {Combine::Fenced, Combine::Tagged, Combine::Vote, Combine::Cluster};
}

/// `fields` are all those of `from`, in the order of its `get`.
template <typename Schedule, typename... Fields>
Neighbours varyEach(Schedule from, Fields... fields) {
  Neighbours neighbours;
  size_t index = 0;
  auto varyField = [&](auto &field) {
    auto original = field;
    for (auto value : vary(original)) {
      field = value;
      if (value != original)
        neighbours.push_back(
            {index, Schedule::get(from.getContext(), fields...)});
    }
    field = original;
    ++index;
  };
  (varyField(fields), ...);
  return neighbours;
}

} // namespace tenon

#endif // TENON_CODEGEN_GENERATORS_NEIGHBOURS_H
