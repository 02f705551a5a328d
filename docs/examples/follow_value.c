/* Keeps a copy of the newest value of a versioned region, and says when it changes. It fetches
 * only the blocks that differ:
 *
 *   cc follow_value.c $(pkg-config --cflags --libs zap) -o follow_value
 *   ./follow_value sock:localhost:20000 weights
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <zap/region.h>

static void follow(zap_region_t region, zap_copy_t copy) {
  struct zap_region_version version = {0};
  void* buffer = NULL;
  while (zap_region_watch(region, version.generation, -1, NULL) == ZAP_ERR_OK) {
    zap_err_t status = zap_region_refresh(region, copy, &version);
    while (status == ZAP_ERR_LOCAL_LEN) { /* it has grown */
      void* larger = realloc(buffer, version.length);
      if (larger == NULL) {
        break;
      }
      buffer = larger;
      zap_copy_move(copy, buffer, version.length);
      status = zap_region_refresh(region, copy, &version);
    }
    if (status != ZAP_ERR_OK) {
      break;
    }
    printf("generation %" PRIu64 ": %" PRIu64 " bytes\n", version.generation, version.length);
    fflush(stdout);
  }
  free(buffer);
}

int main(int argc, char** argv) {
  zap_client_t client = NULL;
  zap_region_t region = NULL;
  zap_copy_t copy = NULL;
  if (argc != 3) {
    fprintf(stderr, "usage: follow_value ADDRESS REGION\n");
    return 2;
  }
  const char* address = argv[1];
  if (zap_client_connect(&client, &address, 1, NULL) == ZAP_ERR_OK &&
      zap_region_open(&region, client, argv[2], ZAP_ACCESS_READ) == ZAP_ERR_OK &&
      zap_copy_new(&copy, NULL, 0, 0) == ZAP_ERR_OK) {
    follow(region, copy);
  }
  fprintf(stderr, "follow_value: %s\n", zap_last_error());
  zap_copy_free(copy);
  zap_region_close(region);
  zap_client_free(client);
  return 1;
}
