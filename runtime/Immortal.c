/*===- Immortal.c - Keeps the library's globals alive at exit -------------===*\
|*
|* Other threads may be in a call when one exits, and the host's own destructors
|* may make more. So the link sends each global's destructor here, those of LLVM
|* too, instead of to the C library's list.
|*
\*===----------------------------------------------------------------------===*/

int ignoreDestructor(void (*destroy)(void *), void *object,
                     void *library) __asm__("__wrap___cxa_atexit");

int ignoreDestructor(void (*destroy)(void *), void *object, void *library) {
  return 0;
}
