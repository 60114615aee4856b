add_library(TenonPlan STATIC
  ElementType.cpp
  Error.cpp
  Expr.cpp
  Forks.cpp
  LaunchChecks.cpp
  MatrixInstruction.cpp
  Signature.cpp
  Size.cpp
  Specialization.cpp
  Target.cpp
  VendorFiles.cpp)
target_link_libraries(TenonPlan PUBLIC LLVMSupport ${CMAKE_DL_LIBS})
