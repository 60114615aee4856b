!matrix = tensor<?x?xf16>
func.func @f(%a: !matrix, %b: !matrix) -> tensor<?xf16> {
  %c = tenon.matmul %a, %b : (!matrix, !matrix) -> !matrix
  %m = tenon.reduce max %c [1] : (!matrix) -> tensor<?xf16>
  return %m : tensor<?xf16>
}
