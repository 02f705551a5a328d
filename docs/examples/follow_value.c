/* Keeps a copy of the newest value of a versioned region, however large, and says when it changes:
 *
 *   cc follow_value.c $(pkg-config --cflags --libs zap) -o follow_value
 *   ./follow_value sock:localhost:20000 weights
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <zap/region.h>

static void follow(zap_region_t region) {
  struct zap_region_version version = {0};
  void* copy = NULL;
  size_t room = 0;
  while (zap_region_watch(region, version.generation, -1, NULL) == ZAP_ERR_OK) {
    zap_err_t status = zap_region_load(region, copy, room, &version);
    while (status == ZAP_ERR_LOCAL_LEN) { /* it has grown */
      free(copy);
      room = version.length;
      copy = malloc(room);
      status = zap_region_load(region, copy, room, &version);
    }
    if (status != ZAP_ERR_OK) {
      break;
    }
    printf("generation %" PRIu64 ": %" PRIu64 " bytes\n", version.generation, version.length);
    fflush(stdout);
  }
  free(copy);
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
    follow(region);
  }
  fprintf(stderr, "follow_value: %s\n", zap_last_error());
  zap_region_close(region);
  zap_client_free(client);
  return 1;
}
