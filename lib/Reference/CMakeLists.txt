tenon_add_mlir_library(TenonReference
  SOURCES
  Compare.cpp
  Element.cpp
  Elementwise.cpp
  Errors.cpp
  Evaluator.cpp
  FloatSum.cpp
  Indexing.cpp
  Reductions.cpp
  Shaping.cpp
  Softmax.cpp
  Tensor.cpp

  LINK
  MLIRParser
  TenonTransforms)
