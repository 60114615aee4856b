// A device function, of two element types.

func.func @device_call(%x: tensor<?xf32>, %n: tensor<?xi32>) -> tensor<?xf32> {
  %y = tenon.device_call "scale"(%x, %n)
      source "float scale(float x, int n) { return x * n; }"
      : (tensor<?xf32>, tensor<?xi32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}
