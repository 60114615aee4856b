//===- BulkProduct.h - What a warpgroup schedule refers to ------*- C++ -*-===//

#ifndef TENON_CODEGEN_GENERATORS_WARPGROUP_BULKPRODUCT_H
#define TENON_CODEGEN_GENERATORS_WARPGROUP_BULKPRODUCT_H

#include "Tile/Hopper/BulkFeed.h"

namespace tenon::hopper {

constexpr int maxSide = 256; ///< Of a tile.
constexpr int maxStages = 16;
/// What a consumer needs besides its sums.
constexpr int otherRegisters = 40;
/// Each consumer warp passes its results through so many boxes of its rows.
constexpr int stagingBoxes = 2, boxBytes = warpRows * lineBytes;

/// How a tile's results leave.
enum class Exit : uint8_t {
  /// Lanes run the epilogue on their own sums, and the copy engine takes the
  /// results away while the warp goes on.
  InBulk,
  /// The same for a swapped product, whose results have 16 bits.
  Transposed,
  /// Lanes take narrow results away, since their rows start at odd addresses.
  Shifted,
  /// Lanes take whole lines away, since indices say where each row goes.
  Scattered,
  /// They exchange the sums first. This serves any results, and a split.
  ByRows,
};

struct BulkProduct : Product {
  /// None unless the kernel is one product, or two that share a factor and give
  /// one result, of a type that warpgroups multiply.
  static std::optional<BulkProduct> match(const Fusion &fusion,
                                          const Target &target);
  /// If it `isSwapped`, the stores are densest along the rows.
  BulkProduct(const Product &product, bool isSwapped);

  /// How many tiles' worth of lines a side has.
  int countNodes(int side) const { return repacked[side].countNodes(); }

  /// A heavier epilogue goes in a loop, or it would take too long to compile.
  bool hasLightEpilogue() const { return epilogueWeight <= 6; }

  /// Whether threads keep the totals, and add partial sums to them.
  bool promotes() const { return instruction.hasNarrowSum || isScaled(); }

  PerSide<std::optional<BulkFeed>> inPlace;
  PerSide<BulkFeed> repacked;
  /// The side of the larger factor that is decoded, if there is one, and its
  /// feed if threads can fill lines with it.
  int packed;
  std::optional<BulkFeed> filled;
  /// For an element of that: what is loaded, and the instructions.
  double packedBytes = 0, decodingWeight = 0;
  int lookups = 0;
  bool isSwapped;
  /// The side along which the whole batch is walked as one matrix, if
  /// neighbours may gather the same large matrix for the other side.
  std::optional<int> stacked;
  std::optional<BulkView> result;
  /// The bytes of a result, and how many of them a thread can store at once.
  int resultBytes, storedWidth;
  bool hasOddRows, hasScatteredRows;
  /// The steps of a partial sum, if it `promotes`.
  int partialSteps;
  /// About how many instructions the epilogue takes for one output.
  int epilogueWeight = 0;
  /// Whether it loads an element for each output, which the result may replace.
  bool readsMatrix = false;
};

/// The fields of a schedule, and what follows from them.
struct BulkTiling {
  static BulkTiling of(const BulkProduct &product, WarpgroupScheduleAttr s);
  WarpgroupScheduleAttr getSchedule() const;

  bool fills(int side) const { return decodes && side == product->packed; }
  /// The producer's warps that share a slab which they decode. The others have
  /// the next slabs.
  int countFillers() const;
  int countCrews() const { return warpsPerGroup / countFillers(); }
  const BulkFeed &getFeed(int side) const {
    if (fills(side))
      return product->filled.value();
    return repacks[side] ? product->repacked[side]
                         : product->inPlace[side].value();
  }
  /// The blocks that load each slab of `side` together.
  int countLoaders(int side) const { return cluster[1 - side]; }
  int getClusterSize() const { return cluster[0] * cluster[1]; }
  /// The lines of a stage.
  int countLines(int side) const {
    return extent[side] * product->countNodes(side);
  }
  /// Those of a thread.
  int countSums() const {
    return countLines(0) * countLines(1) / consumers / groupThreads;
  }
  /// The scales that a thread needs for one partial sum of each.
  int countScales() const;
  Exit getExit() const;
  bool storesInBulk() const { return getExit() <= Exit::Transposed; }
  /// Whether the last tiles may simply overlap others, and store some results
  /// again.
  bool overlaps() const { return storesInBulk() && !product->readsMatrix; }
  /// What the start of the last tile along `side` is rounded up to; see
  /// TileOrder.h.
  int getAlignment(int side) const;

  /// The tiles of whole clusters. It saturates.
  int64_t countPatches(const ProductSizes &sizes) const;
  /// How many clusters run at once, with a block on each unit.
  int countResident() const;
  /// `band`, or what suits the largest launch.
  int getBand() const;
  /// The slabs that could be multiplied while a tile's sums are handed over.
  int getHandover() const;

  /// How the threads of a block divide a unit's registers.
  int getProducerRegisters() const {
    return decodes ? 136 : consumers > 2 ? 32 : 40;
  }
  int getConsumerRegisters() const;
  /// The bytes of one stage, and of all that a block keeps in shared memory.
  int getStageBytes() const {
    return (countLines(0) + countLines(1)) * lineBytes;
  }
  int getSharedBytes() const;

  const BulkProduct *product;
  PerSide<int> extent, cluster;
  int consumers, teams, stages = 0, band = 0, splits = 1, sharers = 1;
  PerSide<bool> repacks = {};
  bool decodes = false;
};

} // namespace tenon::hopper

#endif // TENON_CODEGEN_GENERATORS_WARPGROUP_BULKPRODUCT_H
