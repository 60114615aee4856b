//===- Column.h - Threads hold neighbouring outputs -------------*- C++ -*-===//

#ifndef TENON_CODEGEN_GENERATORS_COLUMN_COLUMN_H
#define TENON_CODEGEN_GENERATORS_COLUMN_COLUMN_H

#include "Generators/Stream/Shares.h"
#include "Generators/Stream/StreamGenerator.h"

namespace tenon {

class ColumnGenerator
    : public GeneratorOf<ColumnScheduleAttr, StreamGenerator> {
public:
  ColumnGenerator(const Fusion &fusion, const Target &target)
      : GeneratorOf(fusion, target, Stream::ofReduction(fusion)) {}

  void listCandidates(Search &search) const override;

private:
  bool verify(Verifier &check, Schedule s) const override;
  Resources count(Schedule s, Pick pick) const override;
  uint64_t getLargestIndex(Schedule s) const override;
  void emit(Launches &launches, Schedule s) const override;
  Neighbours listNeighbours(Schedule s) const override;

  Teams formTeams(Schedule s) const;
  Shares deal(Schedule s, Pick pick) const;
  bool canPeel(Verifier &check, Schedule s) const;
  Schedule spell(Walk walk, Width width, int columns) const;
  Schedule followRules() const;
  /// The most that a block can have, if each has `slots` outputs.
  int countColumnThreads(int slots) const;
  Walk chooseColumnWalk(int vector, int columns) const;
  void listWalks(Search &search, Width width, int threads, int columns) const;
};

} // namespace tenon

#endif // TENON_CODEGEN_GENERATORS_COLUMN_COLUMN_H
