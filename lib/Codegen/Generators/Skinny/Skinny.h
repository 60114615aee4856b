//===- Skinny.h - Products that read one operand once -----------*- C++ -*-===//

#ifndef TENON_CODEGEN_GENERATORS_SKINNY_SKINNY_H
#define TENON_CODEGEN_GENERATORS_SKINNY_SKINNY_H

#include "Fusion/Decoding.h"
#include "Generators/Generator.h"
#include "Generators/Skinny/SkinnyProduct.h"

namespace tenon {

class SkinnyGenerator : public GeneratorOf<SkinnyScheduleAttr> {
public:
  SkinnyGenerator(const Fusion &fusion, const Target &target);

  void listCandidates(Search &search) const override;

private:
  bool verify(Verifier &check, Schedule s) const override;
  Resources count(Schedule s, Pick pick) const override;
  uint64_t getLargestIndex(Schedule s) const override;
  void emit(Launches &launches, Schedule s) const override;
  Neighbours listNeighbours(Schedule s) const override;

  /// The sizes of one launch.
  struct Shape {
    double batch, rows, columns, length;
    double columnBatch; ///< How many of the batch have columns of their own.
  };

  /// A subgroup's loads of one side, in one round.
  struct Loads {
    int count = 0;
    int lines = 0;      ///< That they look up in L1.
    int registers = 0;  ///< That they fill, in each lane.
    int pieceBytes = 1; ///< That one of them takes from one place.
  };

  /// How a load of the decoded factor lies along the rows and the steps.
  struct PackedLoad {
    const Access *access;
    Packing rows, steps;
  };

  const SkinnyProduct &getProduct() const { return products.front(); }
  bool runsAlongK(const SkinnySide &side) const {
    return side.lead &&
           isContiguous(fusion, *side.lead, getProduct().steps.back());
  }

  /// A streamed load has L2 fetch two lines, which must both be of use.
  bool canStream() const;

  /// The launch before a combining one stores nothing but its sums.
  bool canSplit() const {
    return !getProduct().chunks && pieces.empty() &&
           fusion.stores.back().per != Per::Prelude;
  }

  /// Those of an ordered product, which has a slice for each chunk; else 0.
  int countChunkSlices() const {
    const std::optional<Chunks> &chunks = getProduct().chunks;
    return chunks ? llvm::PowerOf2Ceil(chunks->countMost()) : 0;
  }

  /// What `listCandidates` offers, but for one last doubt.
  void listBlocks(llvm::function_ref<void(Schedule)> offer, int vector,
                  bool peel) const;
  /// Whether it is legal, too.
  bool fitsRegisters(Schedule s) const;
  int countOccupancy(Schedule s) const;
  int countColumnTiles() const;
  int countMostRowTiles() const;
  /// The steps that one load of the decoded rows has.
  int getPackedVector() const;
  void listOrderedBlocks(llvm::function_ref<void(Schedule)> offer, int longest,
                         bool stream) const;
  void listDecodingBlocks(llvm::function_ref<void(Schedule)> offer) const;
  void listSplits(llvm::function_ref<void(Schedule)> offer,
                  llvm::function_ref<Schedule(Splits)> withSplits) const;

  Shape getShape(Pick pick) const;
  /// The bytes that the factors of `side` load for one row and one step.
  double countBytes(const SkinnySide &side) const;
  void describePackedLoads();
  Loads getPackedLoads(Schedule s) const;
  Loads getLoads(Schedule s, const SkinnySide &side) const;
  /// The instructions of a subgroup's round, where its rows are loaded ahead.
  double weighRound(Schedule s, const Loads &large, const Loads &small) const;
  double weighExchange(Schedule s) const;
  Resources countOrdered(Schedule s, Pick pick) const;
  int countRegisters(Schedule s) const;
  int countResident(Schedule s, const SkinnyBlock &block) const;
  double countTiles(const SkinnyBlock &block, const Shape &shape) const;
  /// At the rated bandwidth.
  double timeMemory(const Shape &shape) const;
  void countMemory(Resources &resources, Schedule s, const SkinnyBlock &block,
                   const Loads &large, const Shape &shape) const;
  void countDecoding(Resources &resources, Schedule s, const Loads &large,
                     const Loads &small, double blocks, double waves,
                     double rounds) const;
  void countPrelude(Resources &resources, Schedule s, Pick pick, double blocks,
                    double waves, double rounds) const;

  std::vector<Fusion> pieces;
  /// That of each piece, or of the whole kernel. None if it is not skinny.
  std::vector<SkinnyProduct> products;
  Shape top = {}, bottom = {};
  int contractions = 0;
  double rowBytes = 0, columnBytes = 0;
  std::vector<PackedLoad> packed;
  int lookups = 0;           ///< The loads of the rows that wait for others.
  double decodingWeight = 0; ///< Instructions for an element of the rows.
};

} // namespace tenon

#endif // TENON_CODEGEN_GENERATORS_SKINNY_SKINNY_H
