//===- Attention.h - Two products around a softmax --------------*- C++ -*-===//

#ifndef TENON_CODEGEN_GENERATORS_ATTENTION_ATTENTION_H
#define TENON_CODEGEN_GENERATORS_ATTENTION_ATTENTION_H

#include "Generators/Attention/Block.h"
#include "Generators/Generator.h"

namespace tenon {

class AttentionGenerator : public GeneratorOf<AttentionScheduleAttr> {
public:
  AttentionGenerator(const Fusion &fusion, const Target &target);

  void listCandidates(Search &search) const override;

private:
  bool verify(Verifier &check, Schedule s) const override;
  Resources count(Schedule s, Pick pick) const override;
  uint64_t getLargestIndex(Schedule s) const override;
  void emit(Launches &launches, Schedule s) const override;
  Neighbours listNeighbours(Schedule s) const override;

  attention::Share getShare(Schedule s) const {
    return {problem.value(), engine.value(), target, s};
  }
  bool keepsOrder(Verifier &check, Schedule s) const;
  void listSplits(Search &search, int subgroups, int slices, int keys,
                  int columns) const;

  std::optional<attention::Problem> problem;
  std::optional<attention::Engine> engine;
};

} // namespace tenon

#endif // TENON_CODEGEN_GENERATORS_ATTENTION_ATTENTION_H
