//===- Families.cpp - The list of generators ------------------------------===//

#include "Generators/Attention/Attention.h"
#include "Generators/Batch/Batch.h"
#include "Generators/Column/Column.h"
#include "Generators/Map/Map.h"
#include "Generators/Mma/Mma.h"
#include "Generators/Row/Row.h"
#include "Generators/Skinny/Skinny.h"
#include "Generators/Tile/Tile.h"
#include "Generators/Warpgroup/Warpgroup.h"

using namespace mlir;
using namespace tenon;

template <typename Concrete>
static Family describe(Family family) {
  family.schedule = TypeID::get<typename Concrete::Schedule>();
  family.make = [](const Fusion &fusion,
                   const Target &target) -> std::unique_ptr<Generator> {
    return std::make_unique<Concrete>(fusion, target);
  };
  return family;
}

ArrayRef<Family> tenon::getFamilies() {
  // The quick searches come first, and bound the long ones.
  static const Family families[] = {
      describe<BatchGenerator>({.kind = Kind::Product}),
      describe<WarpgroupGenerator>({.kind = Kind::Tiles, .runsChunks = true}),
      describe<SkinnyGenerator>({.kind = Kind::Product,
                                 .runsPreludes = true,
                                 .runsMatvecs = true,
                                 .runsChunks = true}),
      describe<MmaGenerator>({.kind = Kind::Tiles, .runsChunks = true}),
      describe<TileGenerator>({.kind = Kind::Tiles, .runsChunks = true}),
      describe<MapGenerator>({.kind = Kind::Stream}),
      describe<RowGenerator>({.kind = Kind::Stream, .runsPreludes = true}),
      describe<ColumnGenerator>({.kind = Kind::Stream, .runsPreludes = true}),
      describe<AttentionGenerator>({.kind = Kind::Attention}),
  };
  return families;
}

const Family *tenon::findFamily(Attribute schedule) {
  const Family *found = llvm::find_if(getFamilies(), [&](const Family &family) {
    return family.schedule == schedule.getTypeID();
  });
  return found == getFamilies().end() ? nullptr : found;
}
