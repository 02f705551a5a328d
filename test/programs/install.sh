#!/usr/bin/env bash
# install.sh FOLDER BUILD_FOLDER CFLAGS
# Installs, moves the whole prefix to FOLDER/moved, and builds and runs C and C++ against it there.
set -euo pipefail
unset MAKEFLAGS MAKELEVEL
make -s -C "$2" install DESTDIR="$1/stage" >/dev/null
zapd=$(find "$1/stage" -name zapd)
mv "${zapd%/bin/zapd}" "$1/moved"
pc=$(find "$1/moved" -name zap.pc)
read -ra flags <<<"$3 $(pkg-config --define-variable=prefix="$1/moved" --cflags --libs "$pc")"

# Every function of the library but the plugins' has a man page.
nm -D --defined-only "${pc%/pkgconfig/*}/libzap.so.0" | grep -o 'zap_[a-z0-9_]*' | grep -v zap_tp_ |
  while read -r name; do ls -L "$1"/moved/share/man/man3/"$name".3 >/dev/null; done

for compiler in 'cc -x c' 'c++ -x c++'; do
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
