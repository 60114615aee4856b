//===- Batch.td - Many small products ----------------------*- tablegen -*-===//

def Tenon_BatchScheduleAttr : Tenon_Schedule<"Batch", "batch"> {
  let summary = "a block multiplies a run of whole matrices in shared memory";
  let description = [{
    A team is a subgroup, which runs matrix instructions, or with `fma` a thread.

    - `matrices`, `turns`: a block's teams cover `matrices` products side by
      side, and each has a part of `turns` products.
    - `rows`, `columns`: a team's part of one product.
    - `unroll`: the instructions along the reduced axis in one trip of the loop.
    - `spacing_m`, `spacing_n`, `spacing_k`: a lane has so many neighbouring
      positions along that side before the next lane's. This decides how wide
      its accesses to shared memory are, and which banks they meet in.
    - `vector`: neighbouring outputs that a thread stores at once.
    - `occupancy`: blocks that should fit on a unit, which caps the registers.
  }];
  let parameters = (ins "int":$matrices, Count<>:$turns, "int":$rows,
                        "int":$columns, Flag<>:$fma, Count<>:$unroll,
                        Count<>:$spacing_m, Count<>:$spacing_n,
                        Count<>:$spacing_k, Count<>:$vector,
                        Count<>:$occupancy);
}
