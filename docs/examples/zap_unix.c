/* A whole transport plugin, for addresses like unix:/tmp/socket. zap-transport(7) explains it.
 *
 *   cc -shared -fPIC zap_unix.c $(pkg-config --cflags --libs zap) -o zap_unix.so
 *   rm -f /tmp/socket; ZAP_LIBPATH=$PWD zapd -x unix:/tmp/socket
 *
 * To stay short it is slow: each side has one packet under way, and waits for the reply. So the
 * socket is never full, and there is nothing to buffer. It leaves its socket's file behind. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for accept4() */
#include <errno.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zap/transport.h>

enum { MOST = 16384 }; /* bytes of data in a packet */
enum type { HELLO, WELCOME, REFUSAL, SEND, SHARE, READ, WRITE, REPLY };

struct packet {
  uint32_t type, status, key, access;
  uint64_t address, length;
  unsigned char data[MOST];
};
#define HEAD offsetof(struct packet, data)

struct link {
  zap_link_t core;
  int fd;
  enum { LISTENING, AWAIT_HELLO, AWAIT_WELCOME, ACCEPTED, OPEN } stage;
  struct zap_op *first, *last; /* the first is under way if `waiting` */
  size_t done;                 /* of its bytes */
  bool waiting, closing;
};

static zap_err_t system_error(zap_err_t status) {
  char room[128];
  return zap_tp_error(status, strerror_r(errno, room, sizeof room));
}

static zap_err_t start(zap_link_t core, int fd, int stage, void** self) {
  struct link* link = calloc(1, sizeof *link);
  if (link == NULL || zap_tp_watch(core, fd, ZAP_TP_READABLE) != ZAP_ERR_OK) {
    free(link);
    close(fd);
    return zap_tp_error(ZAP_ERR_RESOURCE, "out of memory");
  }
  *link = (struct link){.core = core, .fd = fd, .stage = stage};
  *self = link;
  return ZAP_ERR_OK;
}

static void put(struct link* link, struct packet* packet, const void* data, size_t size) {
  if (size > 0) {
    memcpy(packet->data, data, size);
  }
  if (send(link->fd, packet, HEAD + size, MSG_NOSIGNAL) < 0) {
    zap_tp_end(link->core, system_error(ZAP_ERR_NOT_CONNECTED), zap_last_error());
  }
}

static zap_err_t greet(struct link* link, enum type type, const void* data, size_t size) {
  if (size > MOST) {
    return zap_tp_error(ZAP_ERR_NO_SPACE, "the handshake data is too long");
  }
  put(link, &(struct packet){.type = type}, data, size);
  return ZAP_ERR_OK;
}

static zap_err_t open_link(zap_link_t core, const struct sockaddr* address, socklen_t len,
                           int stage, void** self) {
  if (address->sa_family != AF_UNIX) {
    return zap_tp_error(ZAP_ERR_PARAMETER, "give a path, as in unix:/tmp/socket");
  }
  const int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (fd < 0) {
    return system_error(ZAP_ERR_RESOURCE);
  }
  if (stage == LISTENING ? bind(fd, address, len) != 0 || listen(fd, SOMAXCONN) != 0
                         : connect(fd, address, len) != 0) {
    const zap_err_t status = system_error(stage == LISTENING ? ZAP_ERR_BUSY : ZAP_ERR_CONNECT);
    close(fd);
    return status;
  }
  return start(core, fd, stage, self);
}

static zap_err_t unix_listen(zap_link_t core, const struct sockaddr* address, socklen_t len,
                             void** self) {
  return open_link(core, address, len, LISTENING, self);
}

static zap_err_t unix_connect(zap_link_t core, const struct sockaddr* address, socklen_t len,
                              const void* data, size_t size, void** self) {
  const zap_err_t status = open_link(core, address, len, AWAIT_WELCOME, self);
  return status != ZAP_ERR_OK ? status : greet(*self, HELLO, data, size);
}

static zap_err_t start_accepted(zap_link_t core, void* fd, void** self) {
  return start(core, *(int*)fd, AWAIT_HELLO, self);
}

static zap_err_t unix_answer(void* self, bool accept, const void* data, size_t size) {
  struct link* link = self;
  const zap_err_t status = greet(link, accept ? WELCOME : REFUSAL, data, size);
  link->stage = accept && status == ZAP_ERR_OK ? ACCEPTED : link->stage;
  return status;
}

static size_t next_piece(const struct link* link) {
  return link->first->length - link->done < MOST ? link->first->length - link->done : MOST;
}

static void finish_first(struct link* link, zap_err_t status) {
  struct zap_op* op = link->first;
  link->first = op->next;
  link->done = 0;
  zap_tp_complete(link->core, op, status);
}

/* Sends the next piece of the first operation. False if its map has gone. */
static bool request(struct link* link) {
  const struct zap_op* op = link->first;
  struct packet packet = {
      SEND, 0, (uint32_t)op->remote_key, 0, op->remote_address + link->done, next_piece(link), {0}};
  const bool in_map = op->map != NULL && op->kind != ZAP_OP_SHARE;
  if (in_map && !zap_tp_pin(op->map)) {
    return false;
  }
  if (op->kind == ZAP_OP_SHARE) {
    packet = (struct packet){SHARE,
                             0,
                             zap_tp_grant(link->core, op->map),
                             zap_tp_map_access(op->map),
                             (uintptr_t)zap_map_addr(op->map),
                             zap_map_len(op->map),
                             {0}};
    if (packet.key == 0) {
      zap_tp_end(link->core, ZAP_ERR_RESOURCE, "out of memory");
    }
  } else if (op->kind != ZAP_OP_SEND) {
    packet.type = op->kind == ZAP_OP_READ ? READ : WRITE;
  }
  put(link, &packet, op->data + link->done, op->kind == ZAP_OP_READ ? 0 : next_piece(link));
  if (in_map) {
    zap_tp_unpin(op->map);
  }
  return true;
}

static unsigned unix_transmit(void* self, struct zap_op* ops) {
  struct link* link = self;
  if (link->stage == ACCEPTED) {
    link->stage = OPEN;
    zap_tp_notify(link->core, &(struct zap_notice){.size = sizeof(struct zap_notice),
                                                   .type = ZAP_EVENT_CONNECTED});
  }
  *(link->first == NULL ? &link->first : &link->last->next) = ops;
  for (; ops != NULL; ops = ops->next) {
    link->last = ops;
  }
  while (!link->waiting && link->first != NULL) {
    link->waiting = request(link);
    if (!link->waiting) {
      finish_first(link, ZAP_ERR_MAPPING);
    }
  }
  if (link->closing && link->first == NULL) {
    zap_tp_end(link->core, ZAP_ERR_OK, "this side closed it");
  }
  return 0;
}

static void on_reply(struct link* link, const struct packet* reply, size_t size) {
  const struct zap_op* op = link->first;
  zap_err_t status = reply->status <= ZAP_ERR_FLUSH ? reply->status : ZAP_ERR_REMOTE_OPERATION;
  if (status == ZAP_ERR_OK && op->kind == ZAP_OP_READ) {
    if (size != next_piece(link)) {
      status = ZAP_ERR_REMOTE_LEN;
    } else if (zap_tp_pin(op->map)) {
      memcpy(op->data + link->done, reply->data, size);
      zap_tp_unpin(op->map);
    } else {
      status = ZAP_ERR_MAPPING;
    }
  }
  link->waiting = false;
  link->done += next_piece(link);
  if (status != ZAP_ERR_OK || link->done == op->length) {
    finish_first(link, status);
  }
}

/* The core checks the key, the range and the rights, and pins the map. */
static void serve(struct link* link, const struct packet* packet, size_t size) {
  const bool reading = packet->type == READ;
  const size_t length = reading ? packet->length : size;
  zap_map_t map = NULL;
  struct packet reply = {.type = REPLY, .status = ZAP_ERR_REMOTE_LEN};
  if (length <= MOST) {
    reply.status = zap_tp_lookup(link->core, packet->key, packet->address, length,
                                 reading ? ZAP_ACCESS_READ : ZAP_ACCESS_WRITE, &map);
  }
  if (reply.status != ZAP_ERR_OK) {
    put(link, &reply, NULL, 0);
    return;
  }
  char* memory = zap_map_addr(map) + (packet->address - (uintptr_t)zap_map_addr(map));
  if (!reading) {
    memcpy(memory, packet->data, length);
  }
  put(link, &reply, memory, reading ? length : 0);
  zap_tp_unpin(map);
}

static void on_packet(struct link* link, const struct packet* packet, size_t size) {
  struct zap_notice notice = {sizeof notice, ZAP_EVENT_LAST,  packet->data,   size,
                              packet->key,   packet->address, packet->length, packet->access};
  const uint32_t type = packet->type;
  if (link->stage == AWAIT_HELLO && type == HELLO) {
    notice.type = ZAP_EVENT_CONNECT_REQUEST;
  } else if (link->stage == AWAIT_WELCOME && (type == WELCOME || type == REFUSAL)) {
    notice.type = type == WELCOME ? ZAP_EVENT_CONNECTED : ZAP_EVENT_REJECTED;
    link->stage = OPEN;
  } else if (link->stage == OPEN && (type == SEND || type == SHARE)) {
    notice.type = type == SEND ? ZAP_EVENT_RECV_COMPLETE : ZAP_EVENT_RENDEZVOUS;
    put(link, &(struct packet){.type = REPLY}, NULL, 0);
  } else if (link->stage == OPEN && (type == READ || type == WRITE)) {
    serve(link, packet, size);
  } else if (link->waiting && type == REPLY) {
    on_reply(link, packet, size);
  } else {
    zap_tp_end(link->core, ZAP_ERR_TRANSPORT, "the peer sent a packet out of turn");
  }
  if (notice.type != ZAP_EVENT_LAST) {
    zap_tp_notify(link->core, &notice);
  }
}

static unsigned unix_progress(void* self, int fd, unsigned events) {
  (void)fd, (void)events; /* whatever the occasion, it looks at its one descriptor */
  struct link* link = self;
  if (link->stage == LISTENING) {
    int peer = accept4(link->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (peer >= 0) {
      zap_tp_incoming(link->core, start_accepted, &peer);
    }
    const bool starved = peer < 0 && errno == EMFILE; /* the peer would wake it without end */
    zap_tp_watch(link->core, link->fd, starved ? 0 : ZAP_TP_READABLE);
    if (starved) {
      zap_tp_timer(link->core, 100);
    }
    return 0;
  }
  struct packet packet;
  const ssize_t size = recv(link->fd, &packet, sizeof packet, 0);
  if (size < 0 && errno == EAGAIN) {
    return 0;
  }
  if (size < (ssize_t)HEAD) {
    zap_tp_end(link->core, link->stage == OPEN ? ZAP_ERR_OK : ZAP_ERR_CONNECT, "the peer hung up");
    return 0;
  }
  on_packet(link, &packet, (size_t)size - HEAD);
  return ZAP_TP_ALIVE | ZAP_TP_ADVANCED | unix_transmit(link, NULL);
}

static void unix_close(void* self) {
  ((struct link*)self)->closing = true;
  unix_transmit(self, NULL);
}

static void unix_stop(void* self) { close(((struct link*)self)->fd); }

const struct zap_transport* zap_plugin(void) {
  static const struct zap_transport table = {
      .size = sizeof table,
      .version = ZAP_TRANSPORT_VERSION,
      .capabilities = ZAP_CAP_ISOLATION | ZAP_CAP_PATHS,
      .name = "unix",
      .max_message = MOST,
      .listen = unix_listen,
      .connect = unix_connect,
      .answer = unix_answer,
      .transmit = unix_transmit,
      .progress = unix_progress,
      .close = unix_close,
      .stop = unix_stop,
      .destroy = free,
  };
  return &table;
}
