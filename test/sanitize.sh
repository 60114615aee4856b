#!/usr/bin/env bash
# Runs the tests under ASan, UBSan and TSan, and the fuzzers. `./dev check-deep`
# calls this with LLVM's tools on the PATH, after `./dev build`.
#
#   test/sanitize.sh [STEP...]      the steps are below; by default, all of them
#
# FUZZ_SECONDS (600) is each fuzzer's time. Reports and failing inputs are left
# in build/findings, or build/upstream if the fault is another project's, and the
# fuzzers' corpora in build/corpus.
set -euo pipefail
cd "$(dirname "$0")/.."

readonly findings=$PWD/build/findings upstream=$PWD/build/upstream
readonly python=$PWD/build/venv/bin/python jobs=${JOBS:-$(nproc)}

runtime() { clang --print-file-name="libclang_rt.$1-$(uname -m).so"; }

# Reports go to files and the tests go on, so one run shows them all, and a test
# that expects a failure cannot hide one.
readonly common=log_path=$findings/report:halt_on_error=0:allocator_may_return_null=1
# LLVM's libraries are not instrumented. They would never unpoison what the
# allocators in its headers poison in ours. Some tests preload a mock.
export ASAN_OPTIONS=$common:allow_user_poisoning=0:verify_asan_link_order=0
export UBSAN_OPTIONS=$common:print_stacktrace=1
# TSan sees LLVM's locks but not its memory accesses, so it checks Tenon's state.
export TSAN_OPTIONS=$common:suppressions=$PWD/test/tsan.supp
export TENON_CACHE_DIR=off

# build TREE FLAGS TARGET...
build() {
  local flags="$2 -shared-libsan -gline-tables-only"
  cmake -G Ninja -B "build/$1" --log-level=WARNING \
    -DCMAKE_{C,CXX}_FLAGS="$flags" -DCMAKE_{C,CXX}_FLAGS_RELEASE=-D_GLIBCXX_ASSERTIONS \
    -DCMAKE_{EXE,SHARED}_LINKER_FLAGS="-fuse-ld=lld -Wl,-rpath,$(dirname "$(runtime asan)")"
  cmake --build "build/$1" --parallel "$jobs" --target "${@:3}"
}

# The simulator's kernels have no signatures for UBSan to check calls against. This
# tree runs enough tests to repay optimising.
build_address() {
  build asan "-O1 -fsanitize=address,undefined -fno-sanitize=function \
    -fsanitize-recover=all -fsanitize-coverage=inline-8bit-counters,pc-table" \
    all fuzz-{cache,npy,program}
}

build_thread() { build tsan -fsanitize=thread all; }

run_lit() { lit -j "$jobs" --succinct --verbose --no-progress-bar "$@"; }

lit_address() { run_lit build/asan/test; }

lit_thread() { run_lit build/tsan/test --filter='capi/|cache|Simulator/|tenon-run/'; }

# run_pytest TREE ARGUMENT... preloads that tree's library, which the ordinary
# binding then takes for its own. Python frees little at exit.
run_pytest() {
  ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 \
    LD_PRELOAD="$(runtime "$1") $PWD/build/$1/lib/libtenon.so" \
    "$python" -m pytest -q -n "$jobs" --dist=worksteal "${@:2}"
}

pytest_address() { run_pytest asan test/{execution,python} --device=sim:{sm_90,gfx942}; }

pytest_thread() { run_pytest tsan test/python -k thread; }

# run_fuzzer NAME ARGUMENT... libFuzzer links the C++ library ahead of ASan's, which
# must come first.
run_fuzzer() {
  ASAN_OPTIONS=$ASAN_OPTIONS:halt_on_error=1 UBSAN_OPTIONS=$UBSAN_OPTIONS:halt_on_error=1 \
    LD_PRELOAD=$(runtime asan) "build/asan/bin/fuzz-$1" -timeout=60 -rss_limit_mb=4096 \
    -artifact_prefix="$findings/$1-" -print_funcs=0 "${@:2}"
}

# fuzz NAME OPTION... starts from the files in build/corpus/NAME.
fuzz() {
  run_fuzzer "$1" "build/corpus/$1" -max_total_time="${FUZZ_SECONDS:-600}" \
    -verbosity=0 -print_final_stats=1 "${@:2}"
}

fuzz_npy() {
  cp test/tenon-run/Inputs/*.npy build/corpus/npy
  fuzz npy
}

fuzz_cache() {
  local folder sizes
  folder=$(mktemp -d)
  for sizes in 1x4096 65x33 1024x1024; do
    TENON_CACHE_DIR=$folder build/bin/tenon-run test/fuzz/Inputs/product.mlir \
      --target sm_90 --input "${sizes}xf16" --input "${sizes#*x}x512xf16"
  done
  find "$folder" -name '*.entry' -exec mv -t build/corpus/cache {} +
  rm -r "$folder"
  fuzz cache -max_len=4096
}

# Whether the first stack of a report reaches MLIR's parser, or the compiler of
# device functions, before any of our code.
blames_upstream() {
  local readers=(-e mlir::parseAsmSourceFile -e nvrtcCompileProgram -e hiprtcCompileProgram)
  grep -E '^ +#[0-9]+ ' "$1" | grep -F -e "$PWD/" "${readers[@]}" | sed -n 1p |
    grep -qF "${readers[@]}"
}

# Those read the user's text as it is, and some makes them crash or exhaust memory.
# So this fuzzer goes on after a failure. Each is then repeated alone, and theirs
# are set aside.
fuzz_program() (
  local input inputs status=0
  "$python" test/fuzz/seed_programs.py build/bin/tenon-opt build/corpus/program
  ASAN_OPTIONS+=:log_path=stderr UBSAN_OPTIONS+=:log_path=stderr
  # Pruning a large corpus first could take all of the time.
  fuzz program -max_len=4096 -fork=1 -keep_seed=1 -ignore_{crashes,ooms,timeouts}=1 ||
    status=$?
  mapfile -t inputs < <(find "$findings" -name 'program-*')
  ((${#inputs[@]})) || return $status

  ASAN_OPTIONS+=:fast_unwind_on_malloc=0
  for input in "${inputs[@]}"; do
    run_fuzzer program "$input" 2>"$input.report" || true
    if blames_upstream "$input.report"; then
      mv -vt "$upstream" "$input" "$input.report"
    fi
  done
)

fuzz_all() {
  local name fuzzer fuzzers=() status=0
  for name in npy cache program; do
    "fuzz_$name" &
    fuzzers+=($!)
  done
  for fuzzer in "${fuzzers[@]}"; do wait "$fuzzer" || status=1; done
  return $status
}

(($#)) || set -- {build,lit,pytest}_{address,thread} fuzz_all
rm -rf "$findings"
mkdir -p "$findings" "$upstream" build/corpus/{cache,npy,program}
trap 'find "$findings" -type f -exec sed -n /^SUMMARY:/p {} + | sort | uniq -c' EXIT
for step; do
  echo "sanitize: $step" >&2
  "$step"
done
[[ -z $(ls "$findings") ]]
