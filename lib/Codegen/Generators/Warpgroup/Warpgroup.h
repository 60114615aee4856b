//===- Warpgroup.h - Products by bulk copies and warpgroups -----*- C++ -*-===//

#ifndef TENON_CODEGEN_GENERATORS_WARPGROUP_WARPGROUP_H
#define TENON_CODEGEN_GENERATORS_WARPGROUP_WARPGROUP_H

#include "Generators/Generator.h"
#include "Generators/Warpgroup/BulkProduct.h"

namespace tenon {

class WarpgroupGenerator : public GeneratorOf<WarpgroupScheduleAttr> {
public:
  WarpgroupGenerator(const Fusion &fusion, const Target &target);

  void listCandidates(Search &search) const override;

private:
  bool verify(Verifier &check, Schedule s) const override;
  Resources count(Schedule s, Pick pick) const override;
  uint64_t getLargestIndex(Schedule s) const override;
  void emit(Launches &launches, Schedule s) const override;
  Neighbours listNeighbours(Schedule s) const override;

  hopper::BulkTiling getTiling(Schedule s) const {
    return hopper::BulkTiling::of((s.getSwap() ? swapped : upright).value(), s);
  }

  /// None unless the chip has warpgroups, and they can run the kernel.
  std::optional<hopper::BulkProduct> upright, swapped;
};

} // namespace tenon

#endif // TENON_CODEGEN_GENERATORS_WARPGROUP_WARPGROUP_H
