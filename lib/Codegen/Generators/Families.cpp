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
static Family describe(Kind kind, bool runsPreludes = false,
                       bool runsMatvecs = false) {
  auto make = [](const Fusion &fusion,
                 const Target &target) -> std::unique_ptr<Generator> {
    return std::make_unique<Concrete>(fusion, target);
  };
  return {TypeID::get<typename Concrete::Schedule>(), kind, make, runsPreludes,
          runsMatvecs};
}

ArrayRef<Family> tenon::getFamilies() {
  // The quick searches come first, and bound the long ones.
  static const Family families[] = {
      describe<BatchGenerator>(Kind::Product),
      describe<WarpgroupGenerator>(Kind::Tiles),
      describe<SkinnyGenerator>(Kind::Product, /*runsPreludes=*/true,
                                /*runsMatvecs=*/true),
      describe<MmaGenerator>(Kind::Tiles),
      describe<TileGenerator>(Kind::Tiles),
      describe<MapGenerator>(Kind::Stream),
      describe<RowGenerator>(Kind::Stream, /*runsPreludes=*/true),
      describe<ColumnGenerator>(Kind::Stream, /*runsPreludes=*/true),
      describe<AttentionGenerator>(Kind::Attention),
  };
  return families;
}

const Family *tenon::findFamily(Attribute schedule) {
  const Family *found = llvm::find_if(getFamilies(), [&](const Family &family) {
    return family.schedule == schedule.getTypeID();
  });
  return found == getFamilies().end() ? nullptr : found;
}
