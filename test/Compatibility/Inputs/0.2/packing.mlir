func.func @packing(%w: tensor<6x4xi32>, %scales: tensor<6xf8E8M0FNU>, %x: tensor<32xf8E4M3FN>)
    -> (tensor<6xf32>, tensor<6x4x8xi8>, tensor<6xf8E5M2>) {
  %0 = tenon.unpack %w : tensor<6x4xi32> -> tensor<6x4x8xf4E2M1FN>
  %1 = tensor.collapse_shape %0 [[0], [1, 2]] : tensor<6x4x8xf4E2M1FN> into tensor<6x32xf4E2M1FN>
  %2 = arith.extf %1 : tensor<6x32xf4E2M1FN> to tensor<6x32xbf16>
  %3 = tenon.matvec %2, %x : (tensor<6x32xbf16>, tensor<32xf8E4M3FN>) -> tensor<6xf32>
  %4 = arith.extf %scales : tensor<6xf8E8M0FNU> to tensor<6xf32>
  %5 = arith.mulf %3, %4 : tensor<6xf32>
  %6 = tenon.unpack %w : tensor<6x4xi32> -> tensor<6x4x8xi4>
  %7 = arith.extsi %6 : tensor<6x4x8xi4> to tensor<6x4x8xi8>
  %8 = arith.truncf %4 : tensor<6xf32> to tensor<6xf8E5M2>
  return %5, %7, %8 : tensor<6xf32>, tensor<6x4x8xi8>, tensor<6xf8E5M2>
}
