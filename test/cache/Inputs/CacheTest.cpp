//===- CacheTest.cpp - The caches, as a user of the C API meets them ------===//

#include "Scenario.h"

#include <atomic>
#include <csignal>
#include <cstring>
#include <fstream>
#include <functional>
#include <latch>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <thread>
#include <unistd.h>
#include <utility>

//===----------------------------------------------------------------------===//
// Helpers
//===----------------------------------------------------------------------===//

/// If set, it stands in for each `write` of an entry's bytes.
static std::function<ssize_t(int file, const void *bytes, size_t size)> onWrite;

static ssize_t reallyWrite(int file, const void *bytes, size_t size) {
  return syscall(SYS_write, file, bytes, size);
}

extern "C" [[gnu::visibility("default")]] ssize_t
write(int file, const void *bytes, size_t size) {
  std::error_code ignored;
  auto name = [&] {
    return fs::read_symlink("/proc/self/fd/" + std::to_string(file), ignored);
  };
  if (onWrite && name().extension().string().starts_with(".entry"))
    return onWrite(file, bytes, size);
  return reallyWrite(file, bytes, size);
}

static uint64_t measureEntries() {
  uint64_t bytes = 0;
  for (const fs::path &path : list())
    bytes += (fs::file_size(path) + 4095) / 4096 * 4096;
  return bytes;
}

static std::string load(const fs::path &path) {
  std::ifstream file(path);
  return {std::istreambuf_iterator(file), {}};
}

static void save(const fs::path &path, const std::string &bytes) {
  std::ofstream(path) << bytes;
}

/// Whether a new device gets all of `program` from disk.
static bool isOnDisk(const Program &program, const Matrix &input = {3, 40}) {
  tenon_cache_stats stats = Client().run(program, input);
  EXPECT(stats.disk_hits + stats.misses == 1);
  return stats.disk_hits == 1 && stats.kernels_compiled == 0 &&
         stats.disk_faults == 0;
}

/// Runs `body` in eight processes, which start together.
static void runTogether(const std::function<void(int)> &body) {
  int gate[2];
  EXPECT(pipe(gate) == 0);
  std::vector<pid_t> children;
  for (int index = 0; index < 8; ++index)
    children.push_back(spawn([&] {
      close(gate[1]);
      char byte = 0;
      EXPECT(read(gate[0], &byte, 1) == 0);
      body(index);
    }));
  close(gate[1]);
  for (pid_t child : children)
    EXPECT(finish(child) == 0);
}

//===----------------------------------------------------------------------===//
// Hits and misses
//===----------------------------------------------------------------------===//

static void testCounters() {
  Program program = multiplyTwice();
  Client cold;
  tenon_cache_stats stats = cold.run(program, {20, 40});
  EXPECT(stats.misses == 1 && stats.kernels_compiled == 2);
  EXPECT(stats.memory_hits == 0 && stats.disk_hits == 0);
  EXPECT(stats.memory_bytes > 0 && !stats.first_disk_fault);
  EXPECT(list().size() == 3);

  // The same sizes, others of their class, and the program parsed again.
  cold.run(program, {20, 40});
  cold.run(program, {28, 56});
  stats = cold.run(multiplyTwice(), {20, 40});
  EXPECT(stats.memory_hits == 3 && stats.misses == 1);

  Client warm;
  stats = warm.run(multiplyTwice(), {28, 56});
  EXPECT(stats.disk_hits == 1 && stats.misses == 0);
  EXPECT(stats.kernels_compiled == 0 && stats.disk_faults == 0);
  Matrix input(20, 40);
  EXPECT(!std::strcmp(
      tenon_plan_get_explanation(cold.plan(program, input.view()).get()),
      tenon_plan_get_explanation(warm.plan(program, input.view()).get())));

  // Another file name makes another program, but the same kernel.
  Client().run(reduceRows());
  stats = Client().run(reduceRows("add", {.source_name = "other"}));
  EXPECT(stats.misses == 1 && stats.kernels_compiled == 0);
}

static void testForbidding() {
  Program warm = reduceRows(), cold = reduceRows("max");
  Matrix input(3, 40), wider(3, 400);
  Client client;
  client.run(warm);
  client.allowCompiles(false);
  EXPECT(client.run(warm, {3, 56}).memory_hits == 1);
  EXPECT(client.refuses(cold, input.view(), TENON_ERROR_NOT_CACHED,
                        "compiles are not allowed on sim:"));
  EXPECT(client.refuses(warm, wider.view(), TENON_ERROR_NOT_CACHED, ""));
  EXPECT(client.getStats().kernels_compiled == 1 && list().size() == 2);
  client.allowCompiles(true);
  EXPECT(client.run(cold).kernels_compiled == 2);

  // What it reads from disk stays in memory, whatever the bound.
  Client later({.memory_cache_bytes = 1});
  later.allowCompiles(false);
  later.run(warm);
  later.run(cold);
  fs::remove_all(folder);
  tenon_cache_stats stats = later.run(warm, {3, 56});
  EXPECT(stats.disk_hits == 2 && stats.memory_hits == 1);
}

/// Whether the first of two new devices compiles, and the second does not.
static bool isNewKey(const std::function<Client()> &open,
                     const Program &program, const tenon_tensor &input) {
  Client first = open(), second = open();
  first.plan(program, input);
  second.plan(program, input);
  return first.getStats().kernels_compiled > 0 &&
         second.getStats().disk_hits == 1;
}

static void testKey() {
  auto sim = [] { return Client(); };
  Program sum = reduceRows();
  Matrix matrix(3, 40), wider(3, 400);
  tenon_tensor input = matrix.view();
  EXPECT(isNewKey(sim, sum, input));
  EXPECT(!isNewKey(sim, sum, input));

  EXPECT(isNewKey(sim, reduceRows("max"), input));

  std::array<int64_t, 2> byColumns = {1, 3};
  tenon_tensor transposed = input, unaligned = input;
  transposed.strides = byColumns.data();
  unaligned.byte_offset = sizeof(float);
  for (const tenon_tensor &other : {wider.view(), transposed, unaligned})
    EXPECT(isNewKey(sim, sum, other));

  EXPECT(isNewKey([] { return Client({}, "sim:gfx942"); }, sum, input));
  for (const char *arch : {"sm_90", "sm_80", "gfx90a", "gfx90a:xnack+"})
    EXPECT(isNewKey([&] { return Client::forTarget(arch); }, sum, input));

  std::string narrow = writeFunction("!v", R"(
    %h = tenon.reduce mul %x [1] : (!m) -> tensor<?xf16>
    %y = arith.extf %h : tensor<?xf16> to !v)");
  EXPECT(isNewKey(sim, parse(narrow), input));
  EXPECT(isNewKey(sim, parse(narrow, {.precision = TENON_PRECISION_EXACT}),
                  input));
  EXPECT(isNewKey(sim, parse(narrow, {.batch_invariant = true}), input));
  for (auto [schedule, isWide] :
       {std::pair{"#tenon.row<threads = 64, lanes = 2>", false}, {"", true}}) {
    tenon_program *other = nullptr;
    must(tenon_internal_override(sum.get(), schedule, isWide, 0, &other));
    EXPECT(isNewKey(sim, {other, tenon_program_release}, input));
  }

  for (auto [variable, arch] :
       {std::pair{"TENON_LIBDEVICE", "sm_90"}, {"TENON_OCML", "gfx90a"}}) {
    auto target = [&] { return Client::forTarget(arch); };
    setenv(variable, "library.bc", 1);
    for (const char *contents : {"one", "two"}) {
      save("library.bc", contents);
      EXPECT(isNewKey(target, sum, input));
    }
  }

  EXPECT(dl_iterate_phdr(alterBuildId, nullptr) == 1);
  EXPECT(isNewKey(sim, sum, input));
}

/// A kernel of another run-time compiler is not taken for a hit.
static void testRtc(const char *arch, const char *variable) {
  auto target = [&] { return Client::forTarget(arch); };
  Program plain = reduceRows();
  Program calling = callDevice("float f(float x) { return 2 * x; }");
  Matrix input(3, 40);
  EXPECT(isNewKey(target, plain, input.view()));
  EXPECT(isNewKey(target, calling, input.view()));
  setenv(variable, "absent.so", 1);
  EXPECT(!isNewKey(target, plain, input.view()));
  Client other = target();
  other.allowCompiles(false);
  EXPECT(other.refuses(calling, input.view(), TENON_ERROR_NOT_CACHED, ""));
}

/// A kernel is that of the files that its program includes, by any route.
static void testIncludes(const char *arch) {
  fs::path top = fs::current_path();
  setenv("TENON_CACHE_DIR", (top / folder).c_str(), 1);
  auto define = [](int factor) {
    return "float f(float x) { return x * " + std::to_string(factor) + "; }";
  };
  auto getImage = [](const Client &client, const Program &program,
                     int rows = 3) {
    Plan plan = client.plan(program, Matrix(rows, 40).view());
    tenon_internal_kernel kernel = tenon_internal_get_kernel(plan.get(), 0);
    return std::string(kernel.image, kernel.image_size);
  };
  auto include = [&](const fs::path &path) {
    return callDevice("#define NAME \\\"" + path.string() +
                      "\\\"\\n# /* a comment */ inc\\\\\\nlude NAME");
  };
  fs::path outer = top / "outer.h", inner = top / "inner.h";
  save(outer, "#include \"inner.h\"");

  Client client = Client::forTarget(arch);
  save(inner, define(3));
  Program first = include(outer);
  std::string three = getImage(client, first);
  save(inner, define(5));
  std::string five = getImage(client, include(outer));
  EXPECT(five != three);
  EXPECT(getImage(Client::forTarget(arch), include(outer)) == five);

  // A program keeps what it has read, for other sizes and devices too.
  EXPECT(getImage(Client::forTarget(arch), first) == three);
  std::string taller = getImage(client, first, 1000);
  save(inner, define(3));
  EXPECT(getImage(client, include(outer), 1000) == taller);

  // Files that are as they were need no new kernel.
  Client warm = Client::forTarget(arch);
  warm.allowCompiles(false);
  EXPECT(getImage(warm, include(outer)) == three);

  fs::remove(inner);
  EXPECT(client.refuses(include(outer), Matrix(3, 40).view(),
                        TENON_ERROR_INVALID_PROGRAM, "inner.h"));
}

//===----------------------------------------------------------------------===//
// The folder
//===----------------------------------------------------------------------===//

static void testLocation() {
  Program program = reduceRows();
  auto goesTo = [&](const fs::path &where, tenon_device_options options = {}) {
    Client(options).run(program);
    return list(".entry", where).size() == 2 && fs::remove_all(where) == 4;
  };
  fs::path here = fs::current_path();
  setenv("HOME", (here / "home").c_str(), 1);
  setenv("XDG_CACHE_HOME", (here / "xdg").c_str(), 1);

  Client({.cache_dir = "off"}).run(program);
  for (const char *off :
       {"off", "OFF", " Off ", "0", "false", "No", "NONE", "/dev/null"}) {
    setenv("TENON_CACHE_DIR", off, 1);
    EXPECT(Client().run(program).disk_faults == 0);
  }
  EXPECT(fs::is_empty(here));
  EXPECT(goesTo("OFF", {.cache_dir = "./OFF"}));
  EXPECT(goesTo("xdg/tenon", {.cache_dir = "ON"}));
  EXPECT(goesTo("home/kernels", {.cache_dir = "~/kernels"}));

  const char *odd = "a 100% \xC3\xB8 'folder'/$HOME";
  EXPECT(goesTo(odd, {.cache_dir = odd}));
  setenv("TENON_CACHE_DIR", "", 1);
  EXPECT(goesTo("xdg/tenon"));
  for (const char *ignored : {"", "relative"}) {
    setenv("XDG_CACHE_HOME", ignored, 1);
    EXPECT(goesTo("home/.cache/tenon"));
  }

  // A relative path is from where the device was opened.
  Client client({.cache_dir = folder.c_str()});
  fs::current_path("home");
  umask(0);
  client.run(program);
  fs::current_path(here);
  EXPECT(fs::status(folder).permissions() == fs::perms::owner_all);
  for (const fs::path &entry : list())
    EXPECT(fs::status(entry).permissions() == fs::perms{0600});

  // The folder may be moved, or deleted while it is in use.
  fs::rename(folder, "moved");
  EXPECT(Client({.cache_dir = "moved/"}).run(program).disk_hits == 1);
  Program sameKernel = reduceRows("add", {.source_name = "other"});
  EXPECT(client.run(sameKernel).kernels_compiled == 1);
  EXPECT(Client({.cache_dir = "cache"}).run(sameKernel).disk_hits == 1);
}

/// Whether a new device compiles, runs, and reports a fault with `text`.
static bool survives(const Program &program, const char *text) {
  Client client;
  return client.run(program).misses == 1 && client.hadFault(text);
}

static void testDamage() {
  Program program = reduceRows();
  Client().run(program);
  Paths entries = list();
  Client({.cache_dir = "other"}).run(reduceRows("max"));
  Paths strangers = list(".entry", "other");

  for (size_t index : {0, 1}) {
    const fs::path &entry = entries[index];
    std::string good = load(entry);
    auto flip = [&](size_t at) {
      std::string bytes = good;
      bytes[at] ^= 1;
      return bytes;
    };
    for (const std::string &bad :
         {std::string(), good.substr(0, 20), good.substr(0, good.size() - 1),
          good + '\0', flip(6), flip(20), flip(good.size() / 2),
          load(strangers[index])}) {
      save(entry, bad);
      EXPECT(survives(program, entry.c_str()));
      EXPECT(load(entry) == good);
    }
    fs::resize_file(entry, uint64_t{1} << 40);
    EXPECT(survives(program, "larger than the whole cache"));
    fs::remove(entry);
    EXPECT(mkfifo(entry.c_str(), 0600) == 0);
    EXPECT(survives(program, "not a plain file"));
    fs::remove(entry);
    EXPECT(!isOnDisk(program));
    EXPECT(isOnDisk(program));
  }

  fs::remove_all(folder);
  save(folder, "a file");
  EXPECT(survives(program, "Not a directory"));
  EXPECT(load(folder) == "a file");
}

static void testKilledWriter() {
  // It dies in the kernel's entry, and then in the recipe's.
  Program program = reduceRows();
  for (int victim : {0, 1}) {
    fs::remove_all(folder);
    int status = finish(spawn([&] {
      int count = 0;
      onWrite = [&](int file, const void *bytes, size_t size) {
        if (count++ < victim)
          return reallyWrite(file, bytes, size);
        reallyWrite(file, bytes, size / 2);
        return static_cast<ssize_t>(raise(SIGKILL));
      };
      Client().run(program);
    }));
    EXPECT(WIFSIGNALED(status) && list(".entry-").size() == 1);
    tenon_cache_stats stats = Client().run(program);
    EXPECT(stats.misses == 1 && stats.disk_faults == 0);
    EXPECT(stats.kernels_compiled == (victim == 0 ? 1 : 0));
    EXPECT(isOnDisk(program));
  }

  // Its draft ages out like an entry.
  Client client({.disk_cache_bytes = measureEntries()});
  for (const char *kind : {"max", "min"})
    client.run(reduceRows(kind));
  EXPECT(list(".entry-").empty());
}

static void testFullDisk() {
  Program program = reduceRows();
  size_t room = 100;
  onWrite = [&](int file, const void *bytes, size_t size) {
    errno = ENOSPC;
    return room ? reallyWrite(file, bytes, std::exchange(room, 0)) : -1;
  };
  EXPECT(survives(program, "No space left on device"));
  EXPECT(list().empty());
  onWrite = nullptr;

  // The kernel answers a write past this limit with a signal.
  EXPECT(finish(spawn([&] {
           rlimit limit = {100, 100};
           EXPECT(setrlimit(RLIMIT_FSIZE, &limit) == 0);
           EXPECT(survives(program, "may not write large files"));
         })) == 0);
  EXPECT(!isOnDisk(program));
  EXPECT(isOnDisk(program));
}

constexpr uid_t nobody = 65534;

static void testReadOnlyFolder() {
  Program stored = reduceRows(), other = reduceRows("max");
  Client().run(stored);
  for (const fs::path &path : fs::directory_iterator(folder))
    fs::permissions(path, fs::perms{0444});
  for (const fs::path &path : {folder, fs::path(".")})
    fs::permissions(path, fs::perms{0555});

  EXPECT(finish(spawn([&] {
           EXPECT(geteuid() != 0 || setuid(nobody) == 0);
           EXPECT(isOnDisk(stored));
           EXPECT(survives(other, "Permission denied"));
           setenv("TENON_CACHE_DIR", "cannot/be/made", 1);
           EXPECT(survives(stored, "Permission denied"));
         })) == 0);
  EXPECT(list().size() == 2);
  for (const fs::path &path : {folder, fs::path(".")})
    fs::permissions(path, fs::perms::owner_all);
}

static void testTrust() {
  Program program = reduceRows();
  Client().run(program);
  for (auto mode : {0707, 01777}) {
    fs::permissions(folder, fs::perms(mode));
    EXPECT(survives(program, "the folder is writable by other users"));
    EXPECT(survives(reduceRows("max"), "writable") && list().size() == 2);
  }
  fs::permissions(folder, fs::perms{0755});
  EXPECT(isOnDisk(program));

  fs::path kernel = list().back();
  fs::permissions(kernel, fs::perms{0666});
  EXPECT(survives(program, "it is writable by other users"));
  fs::rename(kernel, "elsewhere");
  fs::create_symlink("../elsewhere", kernel);
  EXPECT(survives(program, "symbolic links"));
  EXPECT(isOnDisk(program));
}

static void testUmask() {
  Program program = reduceRows();
  setenv("TENON_CACHE_DIR", "made/by/tenon", 1);
  for (mode_t mask : {0, 002, 0277, 0777}) {
    umask(mask);
    EXPECT(Client().run(program).disk_faults == 0 && isOnDisk(program));
    for (const char *made : {"made", "made/by/tenon"})
      EXPECT(fs::status(made).permissions() == fs::perms::owner_all);
    for (const fs::path &file : list("", "made/by/tenon"))
      EXPECT(fs::status(file).permissions() == fs::perms{0600});
    fs::remove_all("made");
  }
}

/// As `mkdir` and `tar` leave them under a umask of 002. Root's group is its
/// own.
static void testGroup() {
  Program program = reduceRows();
  Client().run(program);
  fs::permissions(folder, fs::perms{0775});
  for (const fs::path &file : list(""))
    fs::permissions(file, fs::perms{0664});
  EXPECT(isOnDisk(program));
  EXPECT(Client().run(reduceRows("max")).disk_faults == 0);

  EXPECT(chown(folder.c_str(), 0, nobody) == 0);
  EXPECT(survives(program, "the folder is writable by other users"));
}

static void testOwner() {
  Program program = reduceRows();
  Client().run(program);
  EXPECT(chown(list().back().c_str(), nobody, nobody) == 0);
  EXPECT(survives(program, "it belongs to another user"));
  EXPECT(isOnDisk(program));
  EXPECT(chown(folder.c_str(), nobody, nobody) == 0);
  EXPECT(survives(program, "the folder belongs to another user"));
}

//===----------------------------------------------------------------------===//
// Bounds
//===----------------------------------------------------------------------===//

/// Each number has a class and a kernel of its own.
static Matrix makeInput(int number) { return {1 + number % 8, 2 + number / 8}; }

static void testDiskBound() {
  Program program = reduceRows(), favourite = reduceRows("max");
  Client().run(favourite);
  uint64_t capacity = 8 * measureEntries();
  save(folder / "notes.entry", "not Tenon's");
  fs::remove(folder / "entries.tally");

  for (int number = 0; number < 20; ++number) {
    Client({.disk_cache_bytes = capacity}).run(program, makeInput(number));
    EXPECT(measureEntries() <= capacity + 4096);
    EXPECT(isOnDisk(favourite));
  }
  EXPECT(measureEntries() > capacity / 2);
  EXPECT(isOnDisk(program, makeInput(19)));
  EXPECT(!isOnDisk(program, makeInput(0)));
  EXPECT(load(folder / "notes.entry") == "not Tenon's");

  Client tiny({.cache_dir = "tiny", .disk_cache_bytes = 1});
  tiny.run(program);
  EXPECT(tiny.hadFault("larger than the whole cache") && !fs::exists("tiny"));
}

static void testMemoryBound() {
  Program program = reduceRows(), favourite = reduceRows("max");
  uint64_t capacity = 4 * Client().run(favourite).memory_bytes;
  Client client({.cache_dir = "off", .memory_cache_bytes = capacity});
  Matrix held = makeInput(20);
  Plan plan = client.plan(program, held.view());

  constexpr int count = 12;
  for (int number = 0; number < count; ++number) {
    EXPECT(client.run(program, makeInput(number)).memory_bytes <= capacity);
    client.run(favourite, {3, number % 2 ? 40 : 56});
  }
  tenon_cache_stats stats = client.getStats();
  EXPECT(stats.misses == count + 2 && stats.evictions > count / 2);

  // A plan outlives its eviction, and its kernels are found while it does.
  Client::check(program, plan, held.view());
  EXPECT(client.run(program, held).misses == stats.misses);
  EXPECT(client.run(program, makeInput(0)).kernels_compiled ==
         stats.kernels_compiled + 1);
}

/// The executable mappings that no file backs: one for each simulated kernel.
static int countCodeMappings() {
  std::ifstream maps("/proc/self/maps");
  int count = 0;
  for (std::string line; std::getline(maps, line);)
    count += line.find(" r-xp ") != line.npos &&
             line.find_first_of("/[") == line.npos;
  return count;
}

/// Linux gives a process 65,530 mappings, for all its devices and all else.
static void testMappingBound() {
  constexpr int defaultMiB = 256, allowed = 2048;
  Client client({.cache_dir = "off", .memory_cache_bytes = 1 << 20});
  Program program = reduceRows();
  for (int number = 0; number < 16; ++number)
    client.run(program, makeInput(number));
  int perMiB = countCodeMappings();
  EXPECT(perMiB > 0 && perMiB * defaultMiB <= allowed);
}

//===----------------------------------------------------------------------===//
// Concurrency
//===----------------------------------------------------------------------===//

/// The processes are forked before the first use of Tenon.
static void testProcesses() {
  constexpr int count = 3;
  runTogether([](int) {
    Client client;
    for (int number = 0; number < count; ++number)
      EXPECT(client.run(reduceRows(), makeInput(number)).disk_faults == 0);
  });
  EXPECT(list().size() == 2 * count && list(".entry-").empty());
  for (int number = 0; number < count; ++number)
    EXPECT(isOnDisk(reduceRows(), makeInput(number)));

  // Now each prunes what the others are reading and writing.
  uint64_t perClass = measureEntries() / count, capacity = 6 * perClass;
  runTogether([&](int index) {
    for (int number = 3 * index; number < 3 * index + 5; ++number)
      Client({.disk_cache_bytes = capacity})
          .run(reduceRows(), makeInput(number));
  });
  // One who prunes does not see the entries that others are about to write.
  EXPECT(measureEntries() <= capacity + 8 * perClass);
}

static void testOneKey() {
  // The first compile stalls, as it writes its kernel.
  std::latch stalled(1), resume(1);
  std::atomic<bool> isFirst = true;
  onWrite = [&](int file, const void *bytes, size_t size) {
    if (isFirst.exchange(false)) {
      stalled.count_down();
      resume.wait();
    }
    return reallyWrite(file, bytes, size);
  };

  Client client;
  Program program = reduceRows();
  std::vector<std::jthread> threads;
  while (threads.size() < 8)
    threads.emplace_back([&] { client.run(program); });
  stalled.wait();
  EXPECT(client.run(reduceRows("max")).kernels_compiled == 2);
  resume.count_down();
  threads.clear();

  tenon_cache_stats stats = client.getStats();
  EXPECT(stats.kernels_compiled == 2 && stats.misses == 2);
  EXPECT(stats.memory_hits == 7);
  onWrite = nullptr;
}

/// Each thread's kernels are evicted while it plans and launches.
static void testThreads() {
  constexpr int threadCount = 8, rounds = 25;
  Client client({.memory_cache_bytes = 1});
  Program program = reduceRows();
  std::vector<std::jthread> threads;
  for (int index = 0; index < threadCount; ++index)
    threads.emplace_back([&, index] {
      for (int round = 0; round < rounds; ++round)
        client.run(program, makeInput((index + round) % 6));
    });
  threads.clear();
  tenon_cache_stats stats = client.getStats();
  EXPECT(stats.misses == 6 && stats.kernels_compiled == 6);
  EXPECT(stats.memory_hits + stats.disk_hits + 6 == threadCount * rounds);
  EXPECT(stats.evictions > 0 && stats.disk_faults == 0);
}

int main(int argc, char **argv) {
  const Scenarios scenarios = {
      {"counters", testCounters},
      {"forbidding", testForbidding},
      {"key", testKey},
      {"nvrtc", [] { testRtc("sm_90", "TENON_NVRTC"); }},
      {"hiprtc", [] { testRtc("gfx942", "TENON_HIPRTC"); }},
      {"nvrtc-includes", [] { testIncludes("sm_90"); }},
      {"hiprtc-includes", [] { testIncludes("gfx942"); }},
      {"location", testLocation},
      {"umask", testUmask},
      {"group", testGroup},
      {"damage", testDamage},
      {"killed-writer", testKilledWriter},
      {"full-disk", testFullDisk},
      {"read-only-folder", testReadOnlyFolder},
      {"trust", testTrust},
      {"owner", testOwner},
      {"disk-bound", testDiskBound},
      {"memory-bound", testMemoryBound},
      {"mapping-bound", testMappingBound},
      {"processes", testProcesses},
      {"one-key", testOneKey},
      {"threads", testThreads}};
  runScenario(argc, argv, scenarios);
}
