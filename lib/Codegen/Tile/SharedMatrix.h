//===- SharedMatrix.h - A matrix in shared memory ---------------*- C++ -*-===//
//
// Shared memory serves 128 bytes at a time, if no two lie in one bank. Lanes
// that read down the lines of a matrix would all meet in the same few banks, so
// the address bits that tell them apart also flip those that choose a bank.
// With lines of 128 bytes and 8 lanes that read 16 bytes of one line each:
//
//   line 0    0 1 2 3 4 5 6 7       The pieces of 16 bytes in each line. Any
//   line 1    1 0 3 2 5 4 7 6       one piece of all 8 lines is in 8 different
//   line 2    2 3 0 1 6 7 4 5       places, as are all pieces of one line.
//
// Which bits flip which follows from the layout, so any instruction gets a
// swizzle of its own.
//
//===----------------------------------------------------------------------===//

#ifndef TENON_CODEGEN_TILE_SHAREDMATRIX_H
#define TENON_CODEGEN_TILE_SHAREDMATRIX_H

#include "Tile/Layouts.h"

namespace tenon {

class SharedMatrix {
public:
  /// `strides` are the bytes between rows and between columns. Accesses by
  /// `layout` will be free of conflicts, as far as moving pieces of `minPiece`
  /// bytes can make them.
  SharedMatrix(KernelBuilder &k, mlir::Value base, mlir::Type type,
               Cell strides, const FragmentLayout &layout, int minPiece);
  /// With rows of 128 bytes and the swizzle above, which is what Hopper's
  /// engines use. `base` is a multiple of 1024.
  static SharedMatrix ofLines(KernelBuilder &k, mlir::Value base,
                              mlir::Type type);

  /// The address of `place + shift` in the copy that starts `stage` bytes on.
  /// The two must have no bit in common.
  mlir::Value getAddress(Place place, Cell shift, Int stage);

  /// This thread's elements of `layout`, in its order, in as few accesses as
  /// there can be.
  Values load(const FragmentLayout &layout, Place first, Cell shift, Int stage);
  /// Stores zeros unless `isReal` holds.
  void store(mlir::ValueRange elements, const FragmentLayout &layout,
             Place first, Cell shift, Int stage, mlir::Value isReal = {});

private:
  int getOffset(Cell cell) const {
    return cell.row * strides.row + cell.column * strides.column;
  }
  /// Groups the elements of `layout` into those of one access each.
  llvm::SmallVector<llvm::SmallVector<int>>
  findVectors(const FragmentLayout &layout) const;

  KernelBuilder &k;
  mlir::Value base;
  mlir::Type type;
  Cell strides;
  int piece; ///< The bytes that stay together.
  /// The digit of the address that counts `from` flips that which counts `to`.
  struct Flip {
    int from, to, radix;
  };
  llvm::SmallVector<Flip, 3> flips;
  llvm::DenseMap<std::pair<mlir::AffineExpr, int>, mlir::Value> swizzled;
};

} // namespace tenon

#endif // TENON_CODEGEN_TILE_SHAREDMATRIX_H
