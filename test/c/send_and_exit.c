/* send-and-exit TRANSPORT HOST PORT COUNT: what LDMS's publishing tools do. It is C, so it also
 * shows that the public headers are. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <zap/ext.h>
#include <zap/transport.h>

static void check(int failed) {
  if (failed) {
    (void)fputs(zap_last_error(), stderr);
    _exit(1);
  }
}

int main(int argc, char** argv) {
  check(argc != 5);
  struct zap_thrstat_result* threads = zap_thrstat_get_result(3); /* LDMS never checks for NULL */
  check(threads == NULL || threads->count != 0);
  zap_thrstat_free_result(threads);
  zap_t zap = zap_get(argv[1], NULL);
  check(zap == NULL);
  zap_ep_t ep = zap_new(zap, NULL);
  check(zap_connect_by_name(ep, argv[2], argv[3], NULL, 0) != ZAP_ERR_OK);
  for (long index = 0; index < strtol(argv[4], NULL, 10); ++index) {
    char message[1000] = {0};
    (void)snprintf(message, sizeof message, "%ld", index);
    check(zap_send(ep, message, sizeof message) != ZAP_ERR_OK);
  }
  zap_close(ep);
  _exit(0);
}
