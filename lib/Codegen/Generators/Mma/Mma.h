//===- Mma.h - Products in tiles, by matrix instructions --------*- C++ -*-===//

#ifndef TENON_CODEGEN_GENERATORS_MMA_MMA_H
#define TENON_CODEGEN_GENERATORS_MMA_MMA_H

#include "Generators/Generator.h"
#include "Generators/Tiled/Tiling.h"

namespace tenon {

class MmaGenerator : public GeneratorOf<MmaScheduleAttr> {
public:
  MmaGenerator(const Fusion &fusion, const Target &target);

  void listCandidates(Search &search) const override;

private:
  bool verify(Verifier &check, Schedule s) const override;
  Resources count(Schedule s, Pick pick) const override;
  uint64_t getLargestIndex(Schedule s) const override;
  void emit(Launches &launches, Schedule s) const override;
  Neighbours listNeighbours(Schedule s) const override;

  const TiledProduct &getProduct(Schedule s) const {
    return (s.getRealign() ? skewed : plain).value();
  }

  /// None unless the kernel is a lone product that an instruction can run, and
  /// for the second unless it has a factor to realign.
  std::optional<TiledProduct> plain, skewed;
};

} // namespace tenon

#endif // TENON_CODEGEN_GENERATORS_MMA_MMA_H
