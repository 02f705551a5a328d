/* A job that lets a daemon collect its progress, without ever waiting for it:
 *
 *   cc publish_progress.c $(pkg-config --cflags --libs zap) -o publish_progress
 *   ./publish_progress sock:head:20000 node1/progress
 */
#include <stdio.h>
#include <unistd.h>
#include <zap/region.h>

int main(int argc, char** argv) {
  static char report[256];
  const struct zap_publish_options options = {.size = sizeof options, .every_ms = 200};
  zap_client_t client = NULL;
  zap_publication_t publication = NULL;
  if (argc != 3) {
    fprintf(stderr, "usage: publish_progress ADDRESS NAME\n");
    return 2;
  }
  const char* address = argv[1];
  if (zap_client_connect(&client, &address, 1, NULL) != ZAP_ERR_OK ||
      zap_publish(&publication, client, argv[2], report, sizeof report, &options) != ZAP_ERR_OK) {
    fprintf(stderr, "publish_progress: %s\n", zap_last_error());
    zap_client_free(client);
    return 1;
  }

  for (int step = 1; step <= 10000; ++step) {
    usleep(10000); /* the work */
    zap_publication_begin(publication);
    const int length = snprintf(report, sizeof report, "step %d of 10000\n", step);
    zap_publication_commit(publication, (size_t)length);
  }
  zap_publication_free(publication);
  zap_client_free(client);
  return 0;
}
