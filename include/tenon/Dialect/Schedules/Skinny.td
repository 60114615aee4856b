//===- Skinny.td - Products with a narrow side -------------*- tablegen -*-===//

def Tenon_SkinnyScheduleAttr : Tenon_Schedule<"Skinny", "skinny"> {
  let summary = "the operands stream straight into matrix instructions";
  let description = [{
    Rows run along the longer side of the product, and columns along the other.

    - `slices`: subgroups that share the reduced axis of the same rows. The
      block's other subgroups take other rows.
    - `rows`, `columns`: a subgroup's outputs, in whole instructions.
    - `vector`, `unroll`: a lane takes `unroll` runs of `vector` steps along the
      reduced axis at a time, for each of its rows and columns.
    - `fold`: so many of an instruction's rows are neighbouring pieces of one
      real row. A load then has longer pieces of fewer rows, and `rows` cover as
      many times fewer.
    - `peel`: rows may start anywhere; vectors start at the first aligned
      element, with scalars at both ends.
    - `stream`: the large operand's loads are marked as not needed again.
    - `splits`: at most this many blocks share an output, and a second launch
      combines them.
    - `occupancy`: blocks that should fit on a unit, which caps the registers.
    - `blocks`: as in `#tenon.row`.
    - `stage`: each block first computes all of the columns' factor, into shared
      memory.
    - `half`: an instruction has each row twice, so twice the subgroups work.
  }];
  let parameters = (ins "int":$threads, "int":$slices, "int":$rows,
                        "int":$columns, "int":$vector, Count<>:$unroll,
                        Count<>:$fold, Flag<>:$peel, Flag<>:$stream,
                        Count<>:$splits, Count<>:$occupancy,
                        Count<"0">:$blocks, Flag<>:$stage, Flag<>:$half);
}
