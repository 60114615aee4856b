func.func @sum(%x: tensor<?x?xf32>) -> tensor<?xf32> {
  %y = tenon.reduce add %x [1] : (tensor<?x?xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}
