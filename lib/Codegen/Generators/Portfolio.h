//===- Portfolio.h - The few tiles that serve an octave ---------*- C++ -*-===//
//
// The best tile changes dozens of times as the rows of a product grow, and each
// is a search to run and a kernel to compile. So the rows of a `?` between two
// powers of two share a few schedules, and a class only picks one of those.
//
// They are found at *samples* of the octave. The winner at its end, which is
// the commonest size, is always kept. Then the one that helps the samples most
// is added, for as long as that is worth a kernel.
//
//   rows      1025   1152   1280   1408   1536   1664   1792   1920   2048
//   winner    a      b      b      c      c      d      e      f      f
//   kept      b      b      b      c      c      f      f      f      f
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_GENERATORS_PORTFOLIO_H
#define TENON_CODEGEN_GENERATORS_PORTFOLIO_H

#include "Generators/Search.h"

namespace tenon {

/// It is empty if the kernel should have a search of its own. Its schedules may
/// be illegal for this class.
llvm::ArrayRef<mlir::Attribute> getPortfolio(KernelOp kernel,
                                             const Fusion &fusion,
                                             const Target &target,
                                             Choices &known);

} // namespace tenon

#endif // TENON_CODEGEN_GENERATORS_PORTFOLIO_H
