/*===- arc4random.c - A stand-in for a function of glibc 2.36 -------------===*\
|*
|* LLVM names temporary files with it. It is the only call that would keep a
|* build from Debian 12 off hosts with glibc 2.34. This copy is not exported.
|*
\*===----------------------------------------------------------------------===*/

#include <errno.h>
#include <stdint.h>
#include <sys/random.h>

uint32_t arc4random(void) {
  uint32_t value = 0;
  while (getrandom(&value, sizeof value, 0) < 0 && errno == EINTR)
    continue;
  return value;
}
