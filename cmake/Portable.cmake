# Lets libtenon.so and tenon-run run on hosts older than the one that built
# them: from Debian 12, down to glibc 2.34 and whatever C++ library is there.

# The sanitizers must intercept calls into the C++ library.
if(CMAKE_CXX_FLAGS MATCHES -fsanitize)
  return()
endif()

foreach(target tenon tenon-run)
  target_sources(${target} PRIVATE ${PROJECT_SOURCE_DIR}/runtime/arc4random.c)
  target_link_options(${target} PRIVATE -static-libstdc++)
endforeach()
