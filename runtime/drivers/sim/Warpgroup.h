//===- Warpgroup.h - The products of four subgroups -------------*- C++ -*-===//
//
// Their sums stay here. A thread knows them only as a number: that of the last
// product that added to them, counted from 1, or 0 for zeros.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_RUNTIME_DRIVERS_SIM_WARPGROUP_H
#define TENON_RUNTIME_DRIVERS_SIM_WARPGROUP_H

#include "SharedMemory.h"
#include "tenon/Codegen/SimABI.h"

#include <deque>

namespace tenon::sim {

/// Subgroups are given by their number in the block.
class Warpgroup {
public:
  static constexpr int subgroups = 4, lanes = 32;
  using Words = decltype(OwnProduct::held);

  Warpgroup(SharedMemory &shared, int firstSubgroup)
      : shared(shared), firstSubgroup(firstSubgroup) {}

  void fence(int subgroup) { getMember(subgroup).isFenced = true; }
  /// By all its threads, with the `words` that each may hold, at the kernel's
  /// stop `place`. Returns the new sums.
  llvm::Expected<uint32_t> start(const Product &product,
                                 llvm::ArrayRef<Words> words, uint32_t place);
  void commit(int subgroup);
  void wait(int subgroup, uint32_t pendingGroups);
  /// Runs `tenon.warpgroup_read`.
  llvm::Error read(Thread &thread);

private:
  struct Member {
    bool isFenced = false;
    std::deque<uint32_t> groups; ///< The last product of each pending one.
    uint32_t awaited = 0;        ///< The products that it has waited for.
  };
  struct Sums {
    uint32_t number, n;
    std::vector<uint32_t> words; ///< Row by row.
  };

  Member &getMember(int subgroup) { return members[subgroup - firstSubgroup]; }
  llvm::Expected<Sums &> find(uint32_t number);
  llvm::Error gather(const Product::Factor &factor, uint32_t side,
                     std::vector<double> &matrix);
  void gatherHeld(llvm::ArrayRef<Words> words);

  SharedMemory &shared;
  int firstSubgroup;
  std::array<Member, subgroups> members;
  std::map<uint32_t, Sums> sumsByPlace; ///< That of their first product.
  uint32_t started = 0;
  std::deque<std::vector<uint32_t>> held; ///< By each of the latest products.
  std::vector<double> lhs, rhs;           ///< Step by step.
  std::array<uint32_t, 128> own{};        ///< The sums that a thread reads.
};

} // namespace tenon::sim

#endif // TENON_RUNTIME_DRIVERS_SIM_WARPGROUP_H
