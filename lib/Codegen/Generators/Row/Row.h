//===- Row.h - Neighbouring threads walk along the rows ---------*- C++ -*-===//

#ifndef TENON_CODEGEN_GENERATORS_ROW_ROW_H
#define TENON_CODEGEN_GENERATORS_ROW_ROW_H

#include "Generators/Stream/Shares.h"
#include "Generators/Stream/StreamGenerator.h"

namespace tenon {

class RowGenerator : public GeneratorOf<RowScheduleAttr, StreamGenerator> {
public:
  RowGenerator(const Fusion &fusion, const Target &target)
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
  Schedule spell(Walk walk, Width width, int rows, int columns,
                 bool earlyExit) const;
  Schedule followRules() const;
  Schedule chooseChained() const;
  /// Null if the rows are too few or too short.
  Schedule chooseRereading(int vector) const;
  Schedule chooseAfterPrelude() const;
  Walk chooseRowWalk(int vector, bool peel, int rows, int columns) const;
  Walk splitRows(int vector, int64_t tiles) const;
  /// Whether an order forbids the peeling that would widen `vector`.
  bool staysNarrow(int vector) const;
  int getMostUnroll(int vector) const { return staysNarrow(vector) ? 16 : 8; }
  int gatherShortRows(const Walk &walk, int vector) const;
  /// Whether a load that is the same all along `axis` is not contiguous along
  /// `vectorAxis`.
  bool gathersAlong(AxisId axis, AxisId vectorAxis) const;
  void listWalks(Search &search, Width width, int rows, int columns,
                 bool earlyExit = false) const;
};

} // namespace tenon

#endif // TENON_CODEGEN_GENERATORS_ROW_ROW_H
