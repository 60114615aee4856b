//===- Batch.h - Many small products ----------------------------*- C++ -*-===//

#ifndef TENON_CODEGEN_GENERATORS_BATCH_BATCH_H
#define TENON_CODEGEN_GENERATORS_BATCH_BATCH_H

#include "Generators/Batch/BatchProduct.h"
#include "Generators/Generator.h"

namespace tenon {

class BatchGenerator : public GeneratorOf<BatchScheduleAttr> {
public:
  BatchGenerator(const Fusion &fusion, const Target &target);

  void listCandidates(Search &search) const override;

private:
  bool verify(Verifier &check, Schedule s) const override;
  Resources count(Schedule s, Pick pick) const override;
  uint64_t getLargestIndex(Schedule s) const override;
  void emit(Launches &launches, Schedule s) const override;
  Neighbours listNeighbours(Schedule s) const override;

  batch::Division divide(Schedule s) const {
    return batch::Division::of((s.getFma() ? byFma : byMatrix).value(), s);
  }

  /// The kernel as each instruction sees it, if that can run it.
  std::optional<batch::SmallProduct> byFma, byMatrix;
};

} // namespace tenon

#endif // TENON_CODEGEN_GENERATORS_BATCH_BATCH_H
