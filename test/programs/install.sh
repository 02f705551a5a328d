#!/usr/bin/env bash
# install.sh FOLDER BUILD_FOLDER CFLAGS
# Installs, moves the whole prefix to FOLDER/moved, and builds and runs C and C++ against it there.
# It leaves the examples in FOLDER, built from copies with nothing but pkg-config's flags.
set -euo pipefail
unset MAKEFLAGS MAKELEVEL
cc=${CC:-cc} cxx=${CXX:-c++}
make -s -C "$2" install DESTDIR="$1/stage" >/dev/null
zapd=$(find "$1/stage" -name zapd)
mv "${zapd%/bin/zapd}" "$1/moved"
pc=$(find "$1/moved" -name zap.pc)
read -ra flags <<<"$3 $(pkg-config --define-variable=prefix="$1/moved" --cflags --libs "$pc")"

# Every function of the library but the plugins' has a man page.
nm -D --defined-only "${pc%/pkgconfig/*}/libzap.so.0" | grep -o 'zap_[a-z0-9_]*' | grep -v zap_tp_ |
  while read -r name; do ls -L "$1"/moved/share/man/man3/"$name".3 >/dev/null; done

for compiler in "$cc -x c" "$cxx -x c++"; do
  $compiler -Wall -Werror - "${flags[@]}" -o "$1/program" <<'SOURCE'
#include "zap.h"
#include <zap/zap.h>
int main(void) {
  zap_t zap = zap_get("sock", 0);
  return zap == 0;
}
SOURCE
  LD_LIBRARY_PATH=${pc%/pkgconfig/*} "$1/program"
done

# Other languages find zap_err_str in the library, and CMake finds the moved install.
nm -D --defined-only "${pc%/pkgconfig/*}/libzap.so.0" | grep ' zap_err_str@' >/dev/null
mkdir "$1/cmake"
cat >"$1/cmake/CMakeLists.txt" <<'SOURCE'
cmake_minimum_required(VERSION 3.16)
project(user CXX)
find_package(zap 1.0 REQUIRED)
add_executable(user user.cpp)
target_compile_features(user PRIVATE cxx_std_20)
target_link_libraries(user zap::zap)
SOURCE
cat >"$1/cmake/user.cpp" <<'SOURCE'
#include <zap/zap.hpp>
int main() { const libzap::Group group({.threads = 2}); }
SOURCE
CXX=$cxx CXXFLAGS="$3 -Wall -Wextra -Werror" cmake -S "$1/cmake" -B "$1/cmake/build" \
  -DCMAKE_PREFIX_PATH="$1/moved" >/dev/null
cmake --build "$1/cmake/build" >&2
"$1/cmake/build/user"

cp "$(dirname "$0")"/../../docs/examples/{zap_unix.c,read_region.c,plus_one.cpp} "$1"
cd "$1"
mkdir plugins faulty
$cc -Wall -Wextra -Werror read_region.c "${flags[@]}" -Wl,-rpath,"${pc%/pkgconfig/*}" -o read_region
$cc -Wall -Wextra -Werror -shared -fPIC zap_unix.c "${flags[@]}" -o plugins/zap_unix.so
$cxx -std=c++20 -Wall -Wextra -Werror -fsyntax-only plus_one.cpp "${flags[@]}"

# faulty NAME SED_SCRIPT
faulty() {
  sed "$2" zap_unix.c | $cc -shared -fPIC -x c - "${flags[@]}" -o "faulty/zap_$1.so"
}
faulty newer 's/= ZAP_TRANSPORT_VERSION/= 2/'
faulty library 's/zap_plugin(void)/something_else(void)/'
faulty partial '/\.transmit =/d'
faulty renamed ''
faulty shorter 's/"unix"/"shorter"/; s/size = sizeof table/size = offsetof(struct zap_transport, view)/'
