//===- Permissions.cpp - Who can write a file -----------------------------===//

#include "cache/Permissions.h"

#include "tenon/Plan/Forks.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringRef.h"

#include <cstdio>
#include <grp.h>
#include <pwd.h>
#include <sys/xattr.h>
#include <vector>

using namespace tenon;

/// Holds the strings of a user's or a private group's record.
constexpr size_t recordBytes = 16 << 10;

/// A group's record does not list those whose primary group it is. Only the
/// local users can be searched for them, in any reasonable time.
static bool isPrimaryGroupOfAnother(gid_t gid, uid_t uid) {
  std::FILE *users = std::fopen("/etc/passwd", "re");
  if (!users)
    return false;
  llvm::scope_exit close([&] { std::fclose(users); });
  std::vector<char> text(recordBytes);
  passwd user{}, *found = nullptr;
  while (fgetpwent_r(users, &user, text.data(), text.size(), &found) == 0)
    if (user.pw_gid == gid && user.pw_uid != uid && user.pw_uid != 0)
      return true;
  return false;
}

/// Whether the group is named after the user, and has no other member.
static bool isPrivateGroup(gid_t gid, uid_t uid) {
  ForkBarrier barrier; // Name services have locks.
  std::vector<char> userText(recordBytes), groupText(recordBytes);
  passwd userRecord{}, *user = nullptr;
  group groupRecord{}, *own = nullptr;
  if (getpwuid_r(uid, &userRecord, userText.data(), recordBytes, &user) != 0 ||
      getgrgid_r(gid, &groupRecord, groupText.data(), recordBytes, &own) != 0 ||
      isPrimaryGroupOfAnother(gid, uid))
    return false;
  // A container's user is often only a number.
  if (!user || !own)
    return !user && !own && gid == uid;

  llvm::StringRef name = user->pw_name;
  for (char **member = own->gr_mem; *member; ++member)
    if (*member != name)
      return false;
  return own->gr_name == name;
}

bool cache::isWritableByOthers(int descriptor, const struct stat &status) {
  if (status.st_mode & S_IWOTH)
    return true;
  // With an access control list, the group's bits stand for all whom it names.
  return status.st_mode & S_IWGRP &&
         (fgetxattr(descriptor, "system.posix_acl_access", nullptr, 0) > 0 ||
          !isPrivateGroup(status.st_gid, status.st_uid));
}
