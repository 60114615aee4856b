//===- Rewriting.h - What the rewrites share --------------------*- C++ -*-===//

#ifndef TENON_LIB_TRANSFORMS_REWRITING_H
#define TENON_LIB_TRANSFORMS_REWRITING_H

#include "tenon/Dialect/Ops.h"
#include "tenon/Transforms/Extents.h"

#include "mlir/IR/PatternMatch.h"

namespace tenon {

//===----------------------------------------------------------------------===//
// Patterns
//===----------------------------------------------------------------------===//

using PopulatePatterns = void (*)(mlir::RewritePatternSet &);

void populateDropUnitBatch(mlir::RewritePatternSet &patterns);
void populateMatmulToMatvec(mlir::RewritePatternSet &patterns);
void populateAnyToOrReduce(mlir::RewritePatternSet &patterns);

/// Applies `rewrites` to a fixed point, erasing dead ops and views that change
/// nothing. No op is folded in upstream's way.
mlir::LogicalResult applyRewrites(mlir::Operation *root,
                                  llvm::ArrayRef<PopulatePatterns> rewrites);

/// Where several rewrites match one contraction, the highest goes first. A
/// batch of 1 thus becomes the very ops that the plain product does.
enum Priority : uint8_t { UnitOuterAxis = 1, UnitReducedAxis, NoBatch };

//===----------------------------------------------------------------------===//
// Contractions
//===----------------------------------------------------------------------===//

/// For each axis of the result, the axis of that letter that says most about
/// its size: a static one, if there is any.
llvm::SmallVector<Axis> findResultAxes(ContractionOpInterface op);

/// Whether `op` has `letter`, and a type of it says that its size is 1.
bool isUnit(ContractionOpInterface op, char letter);

/// `operand`, whose axes are `letters`, without the axis `letter` of size 1.
mlir::Value dropUnitAxis(mlir::OpBuilder &builder, mlir::Location loc,
                         mlir::Value operand, llvm::StringRef letters,
                         char letter);

/// Replaces `op` by the contraction `name`, which lacks the result's axis
/// `letter` of size 1.
void replaceWithoutAxis(mlir::PatternRewriter &rewriter,
                        ContractionOpInterface op, char letter,
                        llvm::StringRef name);

//===----------------------------------------------------------------------===//
// Tensors
//===----------------------------------------------------------------------===//

mlir::RankedTensorType getTensorType(mlir::Value tensor);

llvm::SmallVector<int64_t> getDeclaredShape(llvm::ArrayRef<Axis> axes);

/// `tensor` as `type`, with a cast if they differ in what is static.
mlir::Value castTo(mlir::OpBuilder &builder, mlir::Location loc,
                   mlir::Value tensor, mlir::Type type);

/// `tensor` without `axis`, whose size must be 1.
mlir::Value dropUnitAxis(mlir::OpBuilder &builder, mlir::Location loc,
                         mlir::Value tensor, int64_t axis);

/// Expands `tensor` by `groups` to the sizes of `axes`.
mlir::Value expandTo(mlir::OpBuilder &builder, mlir::Location loc,
                     mlir::Value tensor,
                     llvm::ArrayRef<mlir::ReassociationIndices> groups,
                     llvm::ArrayRef<Axis> axes);

/// Takes of `tensor` the views that are among `steps`, of which the last comes
/// first. It has the shape of their source, and elements of any type.
mlir::Value repeatViews(mlir::OpBuilder &builder,
                        llvm::ArrayRef<mlir::Operation *> steps,
                        mlir::Value tensor);

/// `tensor` with elements of type `element`. Integers are extended by their
/// sign, except that true becomes 1.
mlir::Value convertElements(mlir::OpBuilder &builder, mlir::Location loc,
                            mlir::Value tensor, mlir::Type element);

/// A tensor with the type and the sizes of `tensor`, full of `element`.
mlir::Value createFullLike(mlir::OpBuilder &builder, mlir::Location loc,
                           mlir::Value tensor, mlir::TypedAttr element);
/// The same with (positive) zeros.
mlir::Value createZerosLike(mlir::OpBuilder &builder, mlir::Location loc,
                            mlir::Value tensor);

} // namespace tenon

#endif // TENON_LIB_TRANSFORMS_REWRITING_H
