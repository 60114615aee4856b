//===- DecodedSlabs.cpp - Packed weights on their way to a stage ----------===//

#include "Tile/Hopper/DecodedSlabs.h"

#include "Fusion/Decoding.h"
#include "Tile/SharedMatrix.h"

using namespace mlir;
using namespace tenon;
using namespace tenon::hopper;

DecodedSlabs::DecodedSlabs(Evaluator &values, const Product &product,
                           const BulkFeed &feed, int extent, int warps,
                           Point batch, Span side)
    : k(values.getBuilder()), values(values), product(product), feed(feed),
      extent(extent), batch(std::move(batch)), side(side),
      piece{(feed.isAlongSteps ? product.steps : feed.axes).back(),
            pieceBytes / product.operandBytes} {
  for (NodeId node : feed.nodes)
    decoders.emplace_back(values, node, feed.type, /*isTogether=*/true);

  // Neighbouring lanes take neighbouring loads. Where those run along the side,
  // a thread keeps to one group of steps, and so to its scales.
  int depth = getDepth(product);
  SmallVector<Cell> bits;
  if (!isContiguous(product.fusion, *feed.lead, feed.axes.back()) &&
      feed.isAlongSteps) {
    Packing steps(product.fusion, *feed.lead, piece.axis);
    int run = std::max(steps.countWithin(pieceBytes), piece.width);
    appendBits(pieces.elementBits, run / piece.width, {0, piece.width});
    appendBits(bits, depth / run, {0, run});
    appendBits(bits, extent, {1, 0});
  } else {
    Cell size = feed.isAlongSteps ? Cell{1, piece.width} : Cell{piece.width, 1};
    appendBits(bits, depth / size.column, {0, size.column});
    std::ranges::reverse(bits);
    SmallVector<Cell> down;
    appendBits(down, extent / size.row, {size.row, 0});
    bits.insert(bits.begin(), down.begin(), down.end());
  }
  ArrayRef<Cell> all = bits;
  size_t lanes = llvm::Log2_32(warps * warpSize);
  pieces.laneBits.assign(all.take_front(lanes));
  llvm::append_range(pieces.elementBits, all.drop_front(lanes));
}

Span DecodedSlabs::getSteps(Int slab) const {
  int depth = getDepth(product);
  return {product.steps, slab * depth, product.length.isMultipleOf(depth)};
}

SmallVector<Point, 0> DecodedSlabs::listPoints(const Span &steps) const {
  auto [top, left] = locateElement(k, pieces);
  SmallVector<Point, 0> points;
  for (int nth : llvm::seq(pieces.size())) {
    Cell shift = pieces.locate(0, nth);
    Point first = side.locate(values, batch, top + shift.row,
                              feed.isAlongSteps ? 1 : piece.width);
    first = steps.locate(values, first, left + shift.column,
                         feed.isAlongSteps ? piece.width : 1);
    points.append(piece.getLanes(first));
  }
  return points;
}

Values DecodedSlabs::fetch(Int slab) {
  SmallVector<Point, 0> points = listPoints(getSteps(slab));
  Values fetched;
  for (Decoder &decoder : decoders)
    fetched.append(decoder.fetch(points));
  return fetched;
}

Cell DecodedSlabs::toLines(Cell cell) const {
  int depth = getDepth(product);
  if (feed.isAlongSteps)
    return cell;
  return {cell.row / depth * depth + cell.column, cell.row % depth};
}

void DecodedSlabs::stash(Int slab, ValueRange fetched, Value lines, Int bytes) {
  Span steps = getSteps(slab);
  SmallVector<Point, 0> points = listPoints(steps);
  FragmentLayout inLines =
      transform(pieces, [&](Cell cell) { return toLines(cell); });
  FragmentLayout lanes;
  appendBits(lanes.elementBits, piece.width, {0, 1});
  Place first = locateElement(k, inLines);
  Int left = locateElement(k, pieces).column;
  SharedMatrix matrix = SharedMatrix::ofLines(k, lines, feed.type);

  for (Decoder &decoder : decoders) {
    fetched = decoder.resume(points, fetched);
    for (int nth : llvm::seq(pieces.size())) {
      Values elements = decoder.decode(
          ArrayRef(points).slice(size_t{1} * nth * piece.width, piece.width));
      matrix.store(elements, lanes, first, inLines.locate(0, nth), bytes,
                   steps.contains(values, left + pieces.locate(0, nth).column));
    }
    bytes = bytes + int64_t{extent} * lineBytes;
  }
}
