//===- Fetch.cpp - One tensor's elements at several points ----------------===//

#include "Emit/Fetch.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <map>

using namespace mlir;
using namespace tenon;

constexpr int wordBytes = 4;

Fetch::Fetch(Evaluator &values, NodeId load, ArrayRef<Point> points)
    : values(values), load(load),
      access(values.getFusion().nodes[load].access) {
  // The indices of a gather are equal if they are the same values.
  Access within = access;
  SmallVector<NodeId> indices;
  ArrayRef<Digit> digits = values.getFusion().space.getDigits();
  llvm::erase_if(within.offset.terms, [&](const Term &term) {
    bool isIndex = term.kind == Term::Kind::Digit &&
                   digits[term.id].kind == Digit::Kind::Loaded;
    if (isIndex)
      indices.push_back(digits[term.id].node);
    return isIndex;
  });

  using Row = SmallVector<const void *, 2>;
  llvm::MapVector<Row, std::map<int64_t, Sharers>> rows;
  for (const Point &point : points) {
    auto [parallel, reduced, immediate] = values.getOffset(within, point);
    // Dividing brings out the constants that are nested in a sum.
    auto [start, added] = (parallel + reduced).divide(1).first.splitConstant();
    Row row = {start.getExpr().getAsOpaquePointer()};
    for (NodeId index : indices)
      row.push_back(values.at(index, point).getAsOpaquePointer());
    rows[row][immediate + added].push_back(&point);
  }

  int64_t bytes = access.getElementBytes();
  int64_t widest = values.getBuilder().getTarget().vectorBytes / bytes;
  for (auto &row : llvm::make_second_range(rows))
    for (auto next = row.begin(); next != row.end();) {
      unsigned run = 1;
      while (run < widest && row.contains(next->first + run))
        ++run;
      Vector vector{.width = static_cast<int>(llvm::bit_floor(run))};
      Piece &piece = pieces.emplace_back();
      piece.alignment =
          values.getAlignment(access, *next->second.front(), vector);
      int64_t width = std::min<int64_t>(vector.width, piece.alignment / bytes);
      while (std::ssize(piece.elements) < width)
        piece.elements.push_back(std::move(next++->second));
    }
}

/// NVPTX takes a longer vector of bytes apart on the stack.
bool Fetch::isInWords(const Piece &piece) const {
  return access.getElementBytes() == 1 && piece.elements.size() > wordBytes;
}

Values Fetch::issue(bool isStreamed) const {
  KernelBuilder &k = values.getBuilder();
  Type element = k.getStorageType(access.getElementType());
  return llvm::map_to_vector(pieces, [&](const Piece &piece) -> Value {
    int64_t width = std::ssize(piece.elements);
    Type type = width == 1 ? element : VectorType::get(width, element);
    if (isInWords(piece))
      type = VectorType::get(width / wordBytes, k.getI32Type());
    Value address = values.getAddress(access, *piece.elements.front().front());
    return LLVM::LoadOp::create(k, type, address, piece.alignment,
                                /*isVolatile=*/false,
                                /*isNonTemporal=*/isStreamed && width > 1);
  });
}

void Fetch::supply(ValueRange loaded) const {
  KernelBuilder &k = values.getBuilder();
  auto takeApart = [&](Value vector, Values &elements) {
    for (int64_t lane :
         llvm::seq(cast<VectorType>(vector.getType()).getNumElements()))
      elements.push_back(vector::ExtractOp::create(k, vector, lane));
  };
  for (auto [piece, whole] : llvm::zip_equal(pieces, loaded)) {
    Values stored;
    if (isInWords(piece))
      for (Value word : k.toElements(whole))
        takeApart(k.bitcast(word, VectorType::get(wordBytes, k.getI8Type())),
                  stored);
    else if (piece.elements.size() > 1)
      takeApart(whole, stored);
    else
      stored = {whole};
    for (auto [sharers, bits] : llvm::zip_equal(piece.elements, stored)) {
      Value element = k.fromStorage(bits, access.getElementType());
      for (const Point *point : sharers)
        values.supply(load, *point, element);
    }
  }
}
