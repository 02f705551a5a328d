/* Prints the text at the start of a zapd's region.
 *
 *   cc read_region.c $(pkg-config --cflags --libs zap) -o read_region
 *   ./read_region sock:localhost:20000 */
#include <semaphore.h>
#include <stdio.h>
#include <zap/ext.h>

static char text[64];
static zap_map_t local;
static sem_t ended;
static int failed = 1;

static int complain(void) {
  (void)fprintf(stderr, "%s\n", zap_last_error());
  return 1;
}

/* This runs on the library's thread. */
static void on_event(zap_ep_t ep, zap_event_t event) {
  switch (event->type) {
    case ZAP_EVENT_RENDEZVOUS: /* the server has shared its region */
      if (zap_read(ep, event->map, zap_map_addr(event->map), local, text, sizeof text, NULL)) {
        complain();
        zap_close(ep);
      }
      zap_unmap(event->map);
      break;
    case ZAP_EVENT_READ_COMPLETE:
      failed = event->status != ZAP_ERR_OK;
      zap_close(ep);
      break;
    case ZAP_EVENT_REJECTED:
    case ZAP_EVENT_CONNECT_ERROR:
    case ZAP_EVENT_DISCONNECTED: /* exactly one of these comes, and it comes last */
      if (failed) {
        complain();
      }
      zap_free(ep);
      sem_post(&ended);
      break;
    default:
      break;
  }
}

int main(int argc, char** argv) {
  zap_addr_t address = NULL;
  sem_init(&ended, 0, 0);
  if (zap_addr_parse(&address, argc == 2 ? argv[1] : "") ||
      zap_map(&local, text, sizeof text, ZAP_ACCESS_NONE)) {
    return complain();
  }
  zap_t transport = zap_get(zap_addr_transport(address), NULL);
  zap_ep_t ep = transport ? zap_new(transport, on_event) : NULL;
  if (!ep || zap_connect_addr(ep, address, NULL, 0)) {
    return complain();
  }
  zap_addr_free(address);
  sem_wait(&ended);
  zap_unmap(local);
  return failed || printf("%.*s\n", (int)sizeof text, text) < 0;
}
