# `lit build/test` starts from this file, which says where the tools are.
configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
add_subdirectory(Reference)
add_subdirectory(Simulator)
add_subdirectory(cache)
add_subdirectory(capi)
add_subdirectory(fuzz)
