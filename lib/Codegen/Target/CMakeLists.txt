tenon_add_mlir_library(TenonTargetCommon
  SOURCES
  Common.cpp
  DeviceFunction.cpp
  GPU.cpp
  Minifloats.cpp
  Rtc.cpp

  LINK
  MLIRArithToLLVM
  MLIRArithTransforms
  MLIRControlFlowToLLVM
  MLIRFuncToLLVM
  MLIRGPUDialect
  MLIRSCFToControlFlow
  MLIRTargetLLVMIRExport
  MLIRVectorToLLVM
  TenonDialect
  ${CMAKE_DL_LIBS})

add_subdirectory(NVVM)
add_subdirectory(ROCDL)
add_subdirectory(Sim)
