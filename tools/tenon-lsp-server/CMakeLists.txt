add_executable(tenon-lsp-server tenon-lsp-server.cpp)
target_link_libraries(tenon-lsp-server PRIVATE
  LLVMSupportLSP MLIRLspServerLib TenonToolDialects)
