//===- Tile.h - Products in tiles, by FMA -----------------------*- C++ -*-===//

#ifndef TENON_CODEGEN_GENERATORS_TILE_TILE_H
#define TENON_CODEGEN_GENERATORS_TILE_TILE_H

#include "Generators/Generator.h"
#include "Generators/Tiled/Tiling.h"

namespace tenon {

class TileGenerator : public GeneratorOf<TileScheduleAttr> {
public:
  TileGenerator(const Fusion &fusion, const Target &target);

  void listCandidates(Search &search) const override;

private:
  bool verify(Verifier &check, Schedule s) const override;
  Resources count(Schedule s, Pick pick) const override;
  uint64_t getLargestIndex(Schedule s) const override;
  void emit(Launches &launches, Schedule s) const override;
  Neighbours listNeighbours(Schedule s) const override;

  /// None unless the kernel is a lone product.
  std::optional<TiledProduct> product;
};

} // namespace tenon

#endif // TENON_CODEGEN_GENERATORS_TILE_TILE_H
