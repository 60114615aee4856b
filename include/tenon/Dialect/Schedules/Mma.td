//===- Mma.td - Products by matrix instructions ------------*- tablegen -*-===//

def Tenon_MmaScheduleAttr : Tenon_Schedule<"Mma", "mma"> {
  let summary = "a matrix product through shared memory, by matrix instructions";
  let description = [{
    - `subgroup_m`, `subgroup_n`: the outputs of a subgroup.
    - `slices`: so many subgroups share each output, and take turns at the
      instructions along the reduced axis.
    - `realign`: a factor whose rows start inside words is copied in aligned
      vectors and shifted into place, instead of passing through registers
      element by element.

    The other fields are those of `#tenon.tile`.
  }];
  let parameters = (ins "int":$m, "int":$n, "int":$k, "int":$subgroup_m,
                        "int":$subgroup_n, Count<>:$slices, Count<"2">:$stages,
                        Count<>:$splits, Count<>:$occupancy, Count<>:$band,
                        Flag<>:$realign, Count<"0">:$blocks);
}
