/* Keeps a copy of the newest value of a versioned region, however large, and says when it changes:
 *
 *   cc follow_value.c $(pkg-config --cflags --libs zap) -o follow_value
 *   ./follow_value sock:localhost:20000 weights
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <zap/region.h>

static zap_err_t follow(zap_region_t region, void* copy) {
  struct zap_region_version version = {0};
  for (;;) {
    zap_err_t status = zap_region_watch(region, version.generation, -1, NULL);
    if (status == ZAP_ERR_OK) {
      status = zap_region_load(region, copy, zap_region_size(region), &version);
    }
    if (status != ZAP_ERR_OK) {
      return status;
    }
    printf("generation %" PRIu64 ": %" PRIu64 " bytes\n", version.generation, version.length);
    fflush(stdout);
  }
}

int main(int argc, char** argv) {
  zap_client_t client = NULL;
  zap_region_t region = NULL;
  if (argc != 3) {
    fprintf(stderr, "usage: follow_value ADDRESS REGION\n");
    return 2;
  }
  const char* address = argv[1];
  if (zap_client_connect(&client, &address, 1, NULL) == ZAP_ERR_OK &&
      zap_region_open(&region, client, argv[2], ZAP_ACCESS_READ) == ZAP_ERR_OK) {
    void* copy = malloc(zap_region_size(region));
    follow(region, copy);
    free(copy);
  }
  fprintf(stderr, "follow_value: %s\n", zap_last_error());
  zap_region_close(region);
  zap_client_free(client);
  return 1;
}
