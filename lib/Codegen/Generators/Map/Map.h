//===- Map.h - Each thread computes whole outputs ---------------*- C++ -*-===//

#ifndef TENON_CODEGEN_GENERATORS_MAP_MAP_H
#define TENON_CODEGEN_GENERATORS_MAP_MAP_H

#include "Generators/Stream/Shares.h"
#include "Generators/Stream/StreamGenerator.h"

namespace tenon {

class MapGenerator : public GeneratorOf<MapScheduleAttr, StreamGenerator> {
public:
  MapGenerator(const Fusion &fusion, const Target &target)
      : GeneratorOf(fusion, target, Stream::ofStores(fusion)) {}

  void listCandidates(Search &search) const override;

private:
  bool verify(Verifier &check, Schedule s) const override;
  Resources count(Schedule s, Pick pick) const override;
  uint64_t getLargestIndex(Schedule s) const override;
  void emit(Launches &launches, Schedule s) const override;
  Neighbours listNeighbours(Schedule s) const override;

  bool mayPeel() const override { return true; }

  Shares deal(Schedule s, Pick pick) const;
  Schedule followRules() const;
  /// A Map in which a thread has several rows, if there are enough of them.
  Schedule chooseMapOfRows(int vector, bool peel) const;
  /// At most `vector`, so that the loads of neighbouring threads stay close.
  int limitSpread(AxisId axis, int vector, bool peel) const;
};

} // namespace tenon

#endif // TENON_CODEGEN_GENERATORS_MAP_MAP_H
