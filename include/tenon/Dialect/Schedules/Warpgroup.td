//===- Warpgroup.td - Products on Hopper -------------------*- tablegen -*-===//

def Tenon_WarpgroupScheduleAttr : Tenon_Schedule<"Warpgroup", "warpgroup"> {
  let summary = "a matrix product by bulk copies and warpgroup instructions";
  let description = [{
    - `m`, `n`: the outputs of a tile. Each block stays, and takes many tiles.
    - `consumers`: the warpgroups that share a tile's rows.
    - `teams`: with 2, two warpgroups take tiles in turn, so that one multiplies
      during the other's epilogue.
    - `stages`: slabs in shared memory, each 128 bytes of the reduced axis deep.
    - `cluster_m`, `cluster_n`: neighbouring tiles whose blocks share their
      loads.
    - `band`: so many rows of clusters are finished before the next, which keeps
      their operands in L2. With 0, that depends on the sizes, and the code does
      not.
    - `splits`: at most this many tiles share the reduced axis.
    - `repack_m`, `repack_n`: the operand that spans this side is first copied
      to the workspace, aligned and with its prologue applied.
    - `swap`: the result's columns are `m`, and its rows `n`. A tile's `m` comes
      in 64s and its `n` in 8s, so this suits few or ragged rows.
    - `sharers`: at most this many blocks share the reduced axis of a tile in
      the last wave, and the last to finish adds up their sums.
    - `decode`: the producer's warps decode the larger factor into the stages.
  }];
  let parameters = (ins "int":$m, "int":$n, Count<>:$consumers, Count<>:$teams,
                        "int":$stages, Count<>:$cluster_m, Count<>:$cluster_n,
                        Count<>:$band, Count<>:$splits,
                        Flag<>:$repack_m, Flag<>:$repack_n, Flag<>:$swap,
                        Count<>:$sharers, Flag<>:$decode);
}
