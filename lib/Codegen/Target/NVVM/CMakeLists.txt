tenon_add_mlir_library(TenonNVVMTarget
  SOURCES
  Lower.cpp
  Matrix.cpp
  Nvrtc.cpp
  Pipeline.cpp
  Serialize.cpp

  LINK
  MLIRGPUToNVVMTransforms
  MLIRMathToLLVM
  MLIRNVVMToLLVM
  TenonTargetCommon)
