//===- Folder.cpp - The files of the disk cache ---------------------------===//
//
// An entry is code that the process will run. So the folder is checked after it
// is opened, and its files are reached through that descriptor, where nobody
// can swap a part of the path. LLVM has no such calls; besides, its temporary
// files install signal handlers, and its pruning can abort.
//
//===----------------------------------------------------------------------===//

#include "cache/Folder.h"

#include "cache/Entry.h"
#include "cache/Permissions.h"

#include "tenon/Plan/Error.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utility>

using namespace tenon;
using namespace tenon::cache;
using llvm::Error;
using llvm::Expected;
using llvm::StringRef;
namespace fs = llvm::sys::fs;

std::optional<std::string> cache::locateFolder(const char *named) {
  StringRef chosen = named;
  if (chosen.empty())
    chosen = secure_getenv("TENON_CACHE_DIR");
  auto says = [&](std::initializer_list<StringRef> words) {
    return llvm::is_contained(words, chosen.trim().lower());
  };
  if (says({"off", "0", "false", "no", "none", "disable", "disabled",
            "/dev/null"}))
    return std::nullopt;

  llvm::SmallString<128> path;
  if (!says({"", "on", "1", "true", "yes"})) {
    fs::expand_tilde(chosen, path); // Only a shell has done so already.
    return fs::make_absolute(path) ? std::nullopt
                                   : std::optional(std::string(path));
  }

  // XDG's rule is to ignore a path that is not absolute.
  path = StringRef(secure_getenv("XDG_CACHE_HOME"));
  if (!path.starts_with("/")) {
    if (!llvm::sys::path::home_directory(path) || !path.starts_with("/"))
      return std::nullopt;
    llvm::sys::path::append(path, ".cache");
  }
  llvm::sys::path::append(path, "tenon");
  return std::string(path);
}

//===----------------------------------------------------------------------===//
// Files
//===----------------------------------------------------------------------===//

static Error getLastError() {
  return llvm::errorCodeToError(llvm::errnoAsErrorCode());
}

constexpr mode_t fileMode = S_IRUSR | S_IWUSR;

namespace {
/// An open file or folder that only this user and root can have written.
class File {
public:
  /// Opens `name` in `folder`. The result is false if there is no such file.
  static Expected<File> open(int folder, const std::string &name, int flags) {
    // Opening a pipe must not wait for its other end.
    File file(
        openat(folder, name.c_str(), flags | O_CLOEXEC | O_NONBLOCK, fileMode));
    if (!file && errno == ENOENT && !(flags & O_CREAT))
      return file;
    if (!file || fstat(file.descriptor, &file.status) != 0)
      return getLastError();
    if (!(flags & O_DIRECTORY) && !S_ISREG(file.status.st_mode))
      return llvm::createStringError("it is not a plain file");
    StringRef subject = flags & O_DIRECTORY ? "the folder" : "it";
    if (file.status.st_uid != geteuid() && file.status.st_uid != 0)
      return llvm::createStringError(subject + " belongs to another user");
    if (isWritableByOthers(file.descriptor, file.status))
      return llvm::createStringError(subject + " is writable by other users");
    // The umask may have taken even the owner's rights.
    if (flags & O_CREAT && (file.status.st_mode & fileMode) != fileMode)
      fchmod(file.descriptor, file.status.st_mode | fileMode);
    return file;
  }

  File(File &&other) noexcept
      : descriptor(std::exchange(other.descriptor, -1)), status(other.status) {}
  ~File() {
    if (*this)
      close(descriptor);
  }

  explicit operator bool() const { return descriptor >= 0; }

  Expected<File> open(const std::string &name, int flags) const {
    return open(descriptor, name, flags | O_NOFOLLOW);
  }

  Error append(StringRef bytes) const {
    llvm::raw_fd_ostream os(descriptor, /*shouldClose=*/false,
                            /*unbuffered=*/true);
    os << bytes;
    llvm::scope_exit clear([&] { os.clear_error(); }); // Or it would abort.
    return llvm::errorCodeToError(os.error());
  }

  int descriptor;
  struct stat status{}; ///< When it was opened.

private:
  explicit File(int descriptor) : descriptor(descriptor) {}
};
} // namespace

static Expected<File> openFolder(const std::string &path) {
  return File::open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY);
}

/// Each folder that is missing from `path` gets mode 0700, whatever the umask.
static Error makeFolder(const std::string &path) {
  StringRef parent = llvm::sys::path::parent_path(path);
  if (!parent.empty() && !fs::exists(parent))
    if (Error error = makeFolder(parent.str()))
      return error;
  if (mkdir(path.c_str(), S_IRWXU) != 0)
    return errno == EEXIST ? Error::success() : getLastError();
  chmod(path.c_str(), S_IRWXU);
  return Error::success();
}

constexpr llvm::StringLiteral entrySuffix = ".entry";

static std::string getFileName(const Key &key) {
  return llvm::toHex(key, /*LowerCase=*/true) + entrySuffix.str();
}

/// The folder may hold other files too, which are not Tenon's to delete.
static bool isEntryName(StringRef name) {
  size_t digits = name.take_while(llvm::isHexDigit).size();
  return digits == 2 * sizeof(Key) &&
         name.substr(digits).starts_with(entrySuffix);
}

//===----------------------------------------------------------------------===//
// Making room
//===----------------------------------------------------------------------===//

constexpr uint64_t blockBytes = 4096;

static uint64_t countBlocks(uint64_t bytes) {
  return llvm::divideCeil(bytes, blockBytes);
}

namespace {
struct Listing {
  std::pair<time_t, long> lastUse;
  uint64_t blocks;
  std::string name;
};
} // namespace

static Expected<std::vector<Listing>> listEntries(const File &folder) {
  dirent **names = nullptr;
  int count = scandirat(folder.descriptor, ".", &names, nullptr, nullptr);
  if (count < 0)
    return getLastError();
  std::vector<Listing> entries;
  for (dirent *name : llvm::ArrayRef(names, count)) {
    struct stat status{};
    if (isEntryName(name->d_name) && fstatat(folder.descriptor, name->d_name,
                                             &status, AT_SYMLINK_NOFOLLOW) == 0)
      entries.push_back({{status.st_mtim.tv_sec, status.st_mtim.tv_nsec},
                         countBlocks(status.st_size),
                         name->d_name});
    std::free(name);
  }
  std::free(static_cast<void *>(names));
  return entries;
}

/// Keeps the latest entries that fit `budget` blocks, and counts their blocks.
static Expected<uint64_t> prune(const File &folder, uint64_t budget) {
  Expected<std::vector<Listing>> entries = listEntries(folder);
  if (!entries)
    return entries.takeError();
  std::ranges::sort(*entries, std::greater(), &Listing::lastUse);
  uint64_t kept = 0;
  for (const Listing &entry : *entries) {
    if (kept + entry.blocks <= budget)
      kept += entry.blocks;
    else
      unlinkat(folder.descriptor, entry.name.c_str(), 0);
  }
  return kept;
}

/// Adds `blocks` to the tally. Listing a folder costs more than a compile, so
/// that waits until the tally is over `capacity`, and then frees a quarter.
static Error reserve(const File &folder, uint64_t blocks, uint64_t capacity) {
  Expected<File> tally =
      folder.open("entries.tally", O_WRONLY | O_CREAT | O_APPEND);
  if (!tally)
    return tally.takeError();
  auto getCount = [&] { return lseek(tally->descriptor, 0, SEEK_END); };
  if (Error error = tally->append(std::string(blocks, '\0')))
    return error;
  off_t before = getCount();
  bool isNew = tally->status.st_size == 0;
  if (!isNew && std::cmp_less_equal(before, capacity))
    return Error::success();

  Expected<uint64_t> kept =
      prune(folder, capacity - std::max(blocks, capacity / 4));
  if (!kept)
    return kept.takeError();
  off_t byOthers = std::max<off_t>(getCount() - before, 0);
  if (ftruncate(tally->descriptor, *kept + blocks + byOthers) != 0)
    return getLastError();
  return Error::success();
}

//===----------------------------------------------------------------------===//
// Entries
//===----------------------------------------------------------------------===//

std::string Folder::getPath(const Key &key) const {
  return path + "/" + getFileName(key);
}

Error Folder::check() const {
  Expected<File> folder = openFolder(path);
  if (folder)
    return Error::success();
  return invalid("kernels are not cached in {0}: {1}. Use a folder that only "
                 "you can write (chmod go-w), or set TENON_CACHE_DIR=off",
                 path, llvm::toString(folder.takeError()));
}

Expected<std::optional<std::string>> Folder::read(const Key &key) const {
  Expected<File> folder = openFolder(path);
  if (!folder)
    return folder.takeError();
  if (!*folder)
    return std::nullopt;
  Expected<File> file = folder->open(getFileName(key), O_RDONLY);
  if (!file)
    return file.takeError();
  if (!*file)
    return std::nullopt;
  if (std::cmp_greater(file->status.st_size, capacityBytes))
    return llvm::createStringError("it is larger than the whole cache");

  // Mapping the file would turn its truncation into a signal.
  llvm::SmallString<0> entry;
  if (Error error = fs::readNativeFileToEOF(file->descriptor, entry))
    return error;
  Expected<StringRef> contents = unseal(key, entry);
  if (!contents)
    return contents.takeError();
  futimens(file->descriptor, nullptr);
  return contents->str();
}

/// A write beyond `ulimit -f` would end the process.
static bool mayWrite(uint64_t bytes) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes <= limit.rlim_cur;
}

/// A crash of the machine can leave part of a file, which its checksum reveals.
static Error replace(const File &folder, const std::string &name,
                     StringRef bytes) {
  std::array<uint8_t, 8> random{};
  if (getentropy(random.data(), random.size()) != 0)
    return getLastError();
  std::string draft = name + "-" + llvm::toHex(random, /*LowerCase=*/true);
  Expected<File> file = folder.open(draft, O_WRONLY | O_CREAT | O_EXCL);
  if (!file)
    return file.takeError();
  llvm::scope_exit discard(
      [&] { unlinkat(folder.descriptor, draft.c_str(), 0); });
  if (Error error = file->append(bytes))
    return error;
  if (renameat(folder.descriptor, draft.c_str(), folder.descriptor,
               name.c_str()) != 0)
    return getLastError();
  discard.release();
  return Error::success();
}

Error Folder::write(const Key &key, StringRef contents) const {
  std::string entry = seal(key, contents);
  uint64_t blocks = countBlocks(entry.size());
  uint64_t capacity = capacityBytes / blockBytes;
  if (blocks > capacity)
    return llvm::createStringError("it is larger than the whole cache");
  if (!mayWrite(std::max<uint64_t>(entry.size(), capacity + blocks)))
    return llvm::createStringError("the process may not write large files");

  if (Error error = makeFolder(path))
    return error;
  Expected<File> folder = openFolder(path);
  if (!folder)
    return folder.takeError();
  if (!*folder)
    return llvm::createStringError("its folder is a link to nothing");
  if (Error error = reserve(*folder, blocks, capacity))
    return error;
  return replace(*folder, getFileName(key), entry);
}

bool Folder::touch(const Key &key) const {
  std::optional<File> folder = llvm::expectedToOptional(openFolder(path));
  return folder && utimensat(folder->descriptor, getFileName(key).c_str(),
                             nullptr, AT_SYMLINK_NOFOLLOW) == 0;
}
