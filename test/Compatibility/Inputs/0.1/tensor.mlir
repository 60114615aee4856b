// The ops of tensor, sizes, scalars and assertions.

func.func @tensor(%x: tensor<?x6xf32>, %alpha: f32, %offset: index)
    -> (tensor<?xf32>, tensor<?x2x3xf32>, tensor<?x2xf32>, tensor<6xf32>, tensor<?x?xf32>, tensor<?x6xf32>) {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : tensor<?x6xf32>
  %fits = arith.cmpi slt, %offset, %rows : index
  cf.assert %fits, "the offset must be a row"
  %rest = arith.subi %rows, %offset : index
  %0 = tensor.collapse_shape %x [[0, 1]] : tensor<?x6xf32> into tensor<?xf32>
  %1 = tensor.expand_shape %x [[0], [1, 2]] output_shape [%rows, 2, 3]
      : tensor<?x6xf32> into tensor<?x2x3xf32>
  %2 = tensor.extract_slice %x[%offset, 1] [%rest, 2] [1, 3] : tensor<?x6xf32> to tensor<?x2xf32>
  %3 = tensor.extract_slice %x[%offset, 0] [1, 6] [1, 1] : tensor<?x6xf32> to tensor<6xf32>
  %4 = tensor.cast %x : tensor<?x6xf32> to tensor<?x?xf32>
  %5 = tensor.splat %alpha[%rows] : tensor<?x6xf32>
  return %0, %1, %2, %3, %4, %5
    : tensor<?xf32>, tensor<?x2x3xf32>, tensor<?x2xf32>, tensor<6xf32>, tensor<?x?xf32>, tensor<?x6xf32>
}
