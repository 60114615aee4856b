//===- Matrices.h - The instructions that lanes run together ----*- C++ -*-===//

#ifndef TENON_RUNTIME_DRIVERS_SIM_MATRICES_H
#define TENON_RUNTIME_DRIVERS_SIM_MATRICES_H

#include "tenon/Codegen/SimABI.h"
#include "tenon/Plan/MatrixInstruction.h"

#include <vector>

namespace tenon::sim {

/// Element `index` of packed factors. An f32 is rounded to TF32.
double decode(ElementType type, const uint32_t *words, int index);

/// `sum` plus the `products`, with the loss of a narrow sum.
float addNarrowly(float sum, llvm::ArrayRef<double> products);

/// Runs one matrix instruction, as its layouts define it.
class Multiplier {
public:
  explicit Multiplier(const MatrixInstruction &instruction);

  /// Returns a lane whose copy of a factor differs from another's, or null.
  const Thread *run(llvm::ArrayRef<Thread *> lanes);

private:
  struct Factor {
    Factor(const MatrixInstruction &instruction, const Fragment &fragment);
    const Thread *gather(llvm::ArrayRef<Thread *> lanes, int firstWord);

    ElementType type;
    double least;            ///< What is smaller in magnitude becomes zero.
    int size, words;         ///< Of a lane. These words have 32 bits.
    unsigned copyBits = 0;   ///< Those of a lane's number that move nothing.
    std::vector<int> places; ///< In `matrix`, of each element of each lane.
    std::vector<double> matrix;
  };

  void accumulate(Thread &lane, int element, Cell place) const;

  const MatrixInstruction &instruction;
  Factor lhs, rhs;
  std::vector<Cell> sums; ///< Of each element of each lane.
};

/// Runs `tenon.load_matrices`, whose addresses are known to be valid.
void loadMatrices(llvm::ArrayRef<Thread *> lanes);

} // namespace tenon::sim

#endif // TENON_RUNTIME_DRIVERS_SIM_MATRICES_H
