//===- BatchProduct.h - Many small products, as a block sees them -*- C++ -*-=//
//
// Whatever their sizes, the matrices of a dense batch follow each other without
// a gap. A block therefore moves a *run* of them as one list of elements, which
// it keeps in shared memory just as it is. Odd sizes then cost nothing in
// global memory, but leave no padding to keep lanes out of each other's banks.
//
// What is free instead is which positions a lane takes. Four lanes share a side
// of 16 like this:
//
//   spacing 1    0 1 2 3 0 1 2 3 0 1 2 3 0 1 2 3
//   spacing 2    0 0 1 1 2 2 3 3 0 0 1 1 2 2 3 3
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_GENERATORS_BATCH_BATCHPRODUCT_H
#define TENON_CODEGEN_GENERATORS_BATCH_BATCHPRODUCT_H

#include "Generators/Verifier.h"
#include "Tile/Layouts.h"
#include "Tile/Product.h"

namespace tenon::batch {

enum Side : uint8_t { M, N, K };
/// Something for m, n and k.
using Triple = std::array<int, 3>;

/// A factor or the result, as one list of elements.
struct Matrices {
  /// Whether the elements of `access` follow each other in the list's order.
  bool isFlat(const Fusion &fusion, const Access &access) const;
  int getBytes() const { return getByteSize(type); }

  Axes axes;           ///< In the list's order, outermost first.
  PerSide<Side> sides; ///< Those of its layout's rows and columns.
  Triple strides = {}; ///< Within one matrix, of which `size` is the whole.
  int size = 0;
  mlir::Type type; ///< In shared memory.
  const FragmentLayout *layout = nullptr;
  NodeId node = 0;
  /// Its largest access if that is flat, which vectors are then aligned for.
  const Access *lead = nullptr;
  int width = 1;   ///< The elements in a whole vector of the lead.
  int gathers = 0; ///< The loads that are not flat.
  bool isAsync = false;
};

/// A lone product of small matrices of fixed sizes, as seen by one instruction.
struct SmallProduct : Product {
  /// Checks what the constructor takes for granted.
  static bool match(Verifier &check, bool isFma);
  SmallProduct(const Fusion &fusion, const Target &target, bool isFma);

  /// Who has which positions along `side`, in runs of `spacing`.
  Deal deal(Side side, int spacing = 1) const {
    return {getLayout(side == N), side == K ? &Cell::column : &Cell::row,
            spacing};
  }

  Triple sizes;
  /// Along each side: the instruction's extent, the lanes that share it, and
  /// how many neighbouring positions a lane has of it.
  Triple units, lanes, runs;
  std::array<Matrices, 3> operands; ///< The two factors, then the result.
};

/// The fields of a schedule, and where they put each thread.
struct Division {
  static Division of(const SmallProduct &product, BatchScheduleAttr schedule);
  BatchScheduleAttr getSchedule() const;
  bool verify(Verifier &check) const;

  int countTeams(Side side) const;
  int countTeams() const { return countTeams(M) * countTeams(N); }
  int countBusyThreads() const;
  int countThreads() const;
  int countMatrices() const { return matrices * turns; }
  /// The positions of a team along `side`, padding included.
  int getExtent(Side side) const;
  /// The distance between neighbouring teams.
  int getTeamStride(Side side) const;
  /// Where in its team's part the instructions' `position` along `side` is.
  int place(Side side, int position) const;
  /// The farthest place of any lane, when its first lane's is 0.
  int getReach(Side side, const Matrices &operand) const;
  int countSums() const;

  /// Where the right factor starts in shared memory. The sums overwrite both.
  int getRhsOffset() const;
  int getSharedBytes() const;

  const SmallProduct *product;
  PerSide<int> part;
  Triple spacing;
  int matrices = 1, turns = 1, unroll = 1, vector = 1, occupancy = 1;
};

} // namespace tenon::batch

#endif // TENON_CODEGEN_GENERATORS_BATCH_BATCHPRODUCT_H
