//===- Rtc.cpp - NVRTC and hipRTC, loaded at run time ---------------------===//

#include "Target/Rtc.h"

#include "tenon/Plan/Error.h"
#include "tenon/Plan/Forks.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Regex.h"

#include <dlfcn.h>
#include <link.h>
#include <mutex>
#include <unistd.h>

using namespace llvm;
using namespace tenon;
using namespace tenon::rtc;

//===----------------------------------------------------------------------===//
// Exiting
//===----------------------------------------------------------------------===//

// The vendors' libraries destroy their globals at exit. Before they do, it
// waits for the thread that is in one of them, and keeps later ones out.

static std::recursive_mutex inUse;
static bool isExiting;

static void closeLibraries() {
  std::lock_guard lock(inUse);
  isExiting = true;
}

/// Handlers run in reverse, so this precedes those of the globals made so far.
static void closeLibrariesAtExit() {
  on_exit([](int, void *) { closeLibraries(); }, nullptr);
}

/// A thread's own destructors precede all handlers. So the usual exit, by the
/// main thread, is also ahead of globals that the current compile has made.
[[gnu::constructor]] static void watchMainThread() {
  if (gettid() == getpid())
    thread_local scope_exit watch(closeLibraries);
}

template <typename T>
static Expected<T> useLibraries(function_ref<Expected<T>()> work) {
  ForkBarrier barrier;
  std::lock_guard lock(inUse);
  if (isExiting)
    return makeError(ErrorKind::Unsupported, "the process is exiting");
  return work();
}

//===----------------------------------------------------------------------===//
// Loading
//===----------------------------------------------------------------------===//

Expected<Library> Library::open(ArrayRef<std::string> files,
                                ArrayRef<std::string> folders) {
  SmallVector<std::string> paths(files);
  for (const std::string &folder : folders)
    for (const std::string &file : files)
      paths.push_back((Twine(folder) + "/" + file).str());

  return useLibraries<Library>([&]() -> Expected<Library> {
    // Any of them may be the one that exists, and fails for another reason.
    std::string reasons;
    for (const std::string &path : paths) {
      if (void *handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL))
        return Library(handle);
      reasons.append("\n  ").append(dlerror());
    }
    return makeError(ErrorKind::Unsupported, "the loader says:" + reasons);
  });
}

Expected<void *> Library::findAddress(const Twine &name) const {
  if (void *address = dlsym(handle, name.str().c_str()))
    return address;
  return makeError(ErrorKind::Unsupported,
                   getPath() + " has no function " + name);
}

StringRef Library::getPath() const {
  link_map *map = nullptr;
  dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void *>(&map));
  return map->l_name;
}

std::string Library::getFolder() const {
  return sys::path::parent_path(getPath()).str();
}

std::string Library::identify() const {
  sys::fs::file_status file;
  if (sys::fs::status(getPath(), file))
    return getPath().str(); // It was deleted after it was loaded.
  return formatv(" {0} {1} {2}", getPath(), file.getSize(),
                 file.getLastModificationTime().time_since_epoch().count());
}

Expected<Library> rtc::load(const Vendor &vendor) {
  std::string file = sys::Process::GetEnv(vendor.fileVariable).value_or("");
  Expected<Library> library = file.empty()
                                  ? Library::open(vendor.files, vendor.folders)
                                  : Library::open(file, {});
  if (library)
    return library;
  return makeError(ErrorKind::Unsupported,
                   formatv("cannot load {0}; set {1} to where it is installed, "
                           "or {2} to the library; {3}",
                           vendor.name, vendor.rootVariable,
                           vendor.fileVariable, toString(library.takeError())));
}

//===----------------------------------------------------------------------===//
// Compiling
//===----------------------------------------------------------------------===//

/// hipRTC crashes on a chip that it does not know.
static Error checkChip(const Vendor &vendor, const Library &library,
                       StringRef chip) {
  Expected<std::vector<std::string>> chips = vendor.setUp(library);
  if (!chips)
    return chips.takeError();
  if (is_contained(*chips, chip))
    return Error::success();
  return makeError(ErrorKind::Unsupported,
                   formatv("the {0} in {1} does not know {2}, only {3}",
                           vendor.name, library.getPath(), chip,
                           join(*chips, ", ")));
}

/// The log, or what was compiled.
static Expected<std::string> fetch(const Vendor &vendor, const Library &library,
                                   Program program, StringRef what) {
  std::string name = (vendor.prefix + "Get" + what).str();
  GetOutputSize *getSize = nullptr;
  GetOutput *get = nullptr;
  if (Error error = joinErrors(library.find(name + "Size", getSize),
                               library.find(name, get)))
    return error;

  size_t size = 0;
  Result result = getSize(program, &size);
  std::string bytes(size, '\0');
  if (result != rtc::success ||
      (size && get(program, bytes.data()) != rtc::success))
    return makeError(ErrorKind::Internal, name + " failed");
  return bytes;
}

static Expected<std::string> run(const Vendor &vendor, const Library &library,
                                 const std::string &source,
                                 ArrayRef<std::string> options) {
  CreateProgram *create = nullptr;
  CompileProgram *compile = nullptr;
  DestroyProgram *destroy = nullptr;
  GetErrorString *describe = nullptr;
  if (Error error = library.find(vendor.prefix + "CreateProgram", create))
    return error;
  if (Error error = library.find(vendor.prefix + "CompileProgram", compile))
    return error;
  if (Error error = library.find(vendor.prefix + "DestroyProgram", destroy))
    return error;
  if (Error error = library.find(vendor.prefix + "GetErrorString", describe))
    return error;

  Program program = nullptr;
  Result result =
      create(&program, source.c_str(), "function.cu", 0, nullptr, nullptr);
  if (result != rtc::success)
    return makeError(ErrorKind::Internal,
                     vendor.name + " failed: " + describe(result));
  scope_exit cleanUp([&] { destroy(&program); });

  auto pointers = map_to_vector(
      options, [](const std::string &option) { return option.c_str(); });
  result = compile(program, static_cast<int>(pointers.size()), pointers.data());
  if (result == rtc::success)
    return fetch(vendor, library, program, vendor.output);

  Expected<std::string> log = fetch(vendor, library, program, "ProgramLog");
  if (!log)
    return log;
  return makeError(result == compilationError ? ErrorKind::InvalidProgram
                                              : ErrorKind::Unsupported,
                   vendor.name + " failed with " + describe(result) + ":\n" +
                       StringRef(*log).rtrim('\0').rtrim());
}

bool rtc::mayIncludeFiles(StringRef source) {
  // A directive's name may follow comments, and be spread over lines.
  std::string packed = source.str();
  llvm::erase_if(packed, [](char c) { return isSpace(c) || c == '\\'; });
  return Regex(R"((#|%:|\*/|__has_)(include|import|embed))").match(packed);
}

static Expected<std::string> recallOrRun(const Vendor &vendor, StringRef chip,
                                         const std::string &source,
                                         ArrayRef<std::string> options) {
  constexpr unsigned maxResults = 256;
  static StringMap<std::string> results;
  std::string key = join(options, " ") + '\n' + source;
  if (auto known = results.find(key); known != results.end())
    return known->second;

  scope_exit watch(closeLibrariesAtExit);
  Expected<Library> library = load(vendor);
  if (!library)
    return library.takeError();
  if (Error error = checkChip(vendor, *library, chip))
    return error;
  Expected<std::string> result = run(vendor, *library, source, options);
  if (results.size() == maxResults)
    results.clear();
  if (result && !mayIncludeFiles(source))
    results[key] = *result;
  return result;
}

Expected<std::string> rtc::compile(const Vendor &vendor, StringRef chip,
                                   const std::string &source,
                                   ArrayRef<std::string> options) {
  return useLibraries<std::string>(
      [&] { return recallOrRun(vendor, chip, source, options); });
}
