//===- Permissions.h - Who can write a file ---------------------*- C++ -*-===//

#ifndef TENON_RUNTIME_CACHE_PERMISSIONS_H
#define TENON_RUNTIME_CACHE_PERMISSIONS_H

#include <sys/stat.h>

namespace tenon::cache {

/// Whether anyone but its owner and root may write the open file. Many systems
/// give each user a group of their own and a umask of 002, which lets nobody
/// in.
bool isWritableByOthers(int descriptor, const struct stat &status);

} // namespace tenon::cache

#endif // TENON_RUNTIME_CACHE_PERMISSIONS_H
