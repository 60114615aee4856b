//===- Attention.td - Two products around a softmax --------*- tablegen -*-===//

def Tenon_AttentionScheduleAttr : Tenon_Schedule<"Attention", "attention"> {
  let summary = "keys and values stream past a tile of queries";
  let description = [{
    Rows are the queries that share their keys, of whatever head. A subgroup
    has one instruction's worth of them.

    - `slices`: subgroups that share the keys of the same rows. The block's
      other subgroups take other rows.
    - `keys`: how many a subgroup takes, or skips, at a time.
    - `columns`: how much of a value's width a block has.
    - `stream`: keys and values are marked as not needed again.
    - `splits`, `combine`: at most this many blocks share the keys, and they
      merge `fenced` or as a `cluster`.
    - `occupancy`: blocks that should fit on a unit, which caps the registers.
    - `blocks`: as in `#tenon.row`.
  }];
  let parameters = (ins "int":$threads, "int":$slices, "int":$keys,
                        "int":$columns, Flag<>:$stream, Count<>:$splits,
                        CombineParameter:$combine, Count<>:$occupancy,
                        Count<"0">:$blocks);
}
