//===- Tile.td - Products by FMA ---------------------------*- tablegen -*-===//

def Tenon_TileScheduleAttr : Tenon_Schedule<"Tile", "tile"> {
  let summary = "a matrix product through shared memory, by FMA";
  let description = [{
    - `m`, `n`: the outputs of a block, its tile.
    - `k`: the steps of the reduced axis in a slab, which is copied to shared
      memory as one.
    - `thread_m`, `thread_n`: the outputs of a thread.
    - `slices`: so many threads share each output, and take turns at the steps.
    - `stages`: the slabs in shared memory, of which all but one are on their
      way.
    - `splits`: at most this many blocks share a tile's reduced axis.
    - `occupancy`: the blocks that a unit must have registers for.
    - `band`: so many rows of tiles are finished before the next, which keeps
      their operands in L2.
    - `fringe_m`, `fringe_n`: if whole tiles leave no more of this side than one
      row or column for each thread, thin tiles take it, after all the others.
    - `blocks`: as in `#tenon.row`.
  }];
  let parameters = (ins "int":$m, "int":$n, "int":$k, "int":$thread_m,
                        "int":$thread_n, Count<>:$slices, Count<"2">:$stages,
                        Count<>:$splits, Count<>:$occupancy, Count<>:$band,
                        Flag<>:$fringe_m, Flag<>:$fringe_n,
                        Count<"0">:$blocks);
}
