// small-pages COMMAND...: runs it without transparent huge pages. With them, the kernel may fill a
// process's untouched heap or stack at any time, 2 MiB at once, which looks like a leak.
#include <sys/prctl.h>
#include <unistd.h>

#include <cstdio>

int main(int argc, char** argv) {
  if (argc < 2) {
    std::fputs("usage: small-pages COMMAND...\n", stderr);
    return 2;
  }
  if (prctl(PR_SET_THP_DISABLE, 1L, 0L, 0L, 0L) != 0) {
    std::perror("small-pages: cannot turn off huge pages");
    return 1;
  }
  execvp(argv[1], &argv[1]);
  std::perror(argv[1]);
  return 1;
}
