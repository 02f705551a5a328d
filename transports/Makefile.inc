plugindir = $(libdir)/zap
plugin_LTLIBRARIES =
EXTRA_DIST += transports/plugin.map

# Only libzap loads a plugin, so a plugin needs no run path to find libzap. If libtool saw that
# dependency, it would add one, and link every plugin again at each install.
PLUGIN_LINK_FLAGS = $(AM_LDFLAGS) -module -avoid-version -Wl,.libs/libzap.so \
  -Wl,--version-script=$(srcdir)/transports/plugin.map
STREAM_LIBS = libstream.la libplugin.la libsupport.la

noinst_LTLIBRARIES += libplugin.la
product_objects += $(libplugin_la_OBJECTS)
libplugin_la_SOURCES = \
  transports/attachment.hpp \
  transports/plugin.cpp \
  transports/plugin.hpp \
  transports/teardown.cpp \
  transports/teardown.hpp

noinst_LTLIBRARIES += libstream.la
product_objects += $(libstream_la_OBJECTS)
libstream_la_SOURCES = \
  transports/stream/acceptor.cpp \
  transports/stream/acceptor.hpp \
  transports/stream/block.cpp \
  transports/stream/block.hpp \
  transports/stream/bypass.hpp \
  transports/stream/connection.cpp \
  transports/stream/connection.hpp \
  transports/stream/frame.cpp \
  transports/stream/frame.hpp \
  transports/stream/input.cpp \
  transports/stream/input.hpp \
  transports/stream/linger.hpp \
  transports/stream/output.cpp \
  transports/stream/output.hpp \
  transports/stream/outstanding_requests.cpp \
  transports/stream/outstanding_requests.hpp \
  transports/stream/pipe.hpp \
  transports/stream/receiver.cpp \
  transports/stream/receiver.hpp \
  transports/stream/sender.cpp \
  transports/stream/sender.hpp \
  transports/stream/stage.hpp \
  transports/stream/table.hpp \
  transports/stream/zero_copy_payload.cpp \
  transports/stream/zero_copy_payload.hpp

noinst_LTLIBRARIES += libtcp.la
product_objects += $(libtcp_la_OBJECTS)
libtcp_la_SOURCES = \
  transports/sock/socket.cpp \
  transports/sock/socket.hpp \
  transports/sock/socket_pipe.cpp \
  transports/sock/socket_pipe.hpp

plugin_LTLIBRARIES += zap_sock.la
zap_sock_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
zap_sock_la_LIBADD = libtcp.la $(STREAM_LIBS)
EXTRA_zap_sock_la_DEPENDENCIES = libzap.la
product_objects += $(zap_sock_la_OBJECTS)
zap_sock_la_SOURCES = \
  transports/sock/plugin.cpp

noinst_LTLIBRARIES += librings.la
product_objects += $(librings_la_OBJECTS)
librings_la_SOURCES = \
  transports/shm/channel.cpp \
  transports/shm/channel.hpp \
  transports/shm/liveness.cpp \
  transports/shm/liveness.hpp \
  transports/shm/rings.cpp \
  transports/shm/rings.hpp \
  transports/shm/segment.hpp \
  transports/shm/view.cpp \
  transports/shm/view.hpp \
  transports/shm/views.cpp \
  transports/shm/views.hpp

plugin_LTLIBRARIES += zap_shm.la
zap_shm_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
zap_shm_la_LIBADD = librings.la $(STREAM_LIBS)
EXTRA_zap_shm_la_DEPENDENCIES = libzap.la
product_objects += $(zap_shm_la_OBJECTS)
zap_shm_la_SOURCES = \
  transports/shm/offers.cpp \
  transports/shm/offers.hpp \
  transports/shm/plugin.cpp \
  transports/shm/ring_pipe.cpp \
  transports/shm/ring_pipe.hpp \
  transports/shm/socket_name.cpp \
  transports/shm/socket_name.hpp

plugin_LTLIBRARIES += zap_tls.la
zap_tls_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
zap_tls_la_LIBADD = libtcp.la $(STREAM_LIBS) $(OPENSSL_LIBS)
EXTRA_zap_tls_la_DEPENDENCIES = libzap.la
product_objects += $(zap_tls_la_OBJECTS)
zap_tls_la_SOURCES = \
  transports/tls/context.cpp \
  transports/tls/context.hpp \
  transports/tls/errors.cpp \
  transports/tls/errors.hpp \
  transports/tls/plugin.cpp \
  transports/tls/record_io.cpp \
  transports/tls/record_io.hpp \
  transports/tls/tls_pipe.cpp \
  transports/tls/tls_pipe.hpp

# The part of fabric that needs no libfabric, and so is tested without it.
noinst_LTLIBRARIES += libportablefabric.la
product_objects += $(libportablefabric_la_OBJECTS)
libportablefabric_la_SOURCES = \
  transports/fabric/window.cpp \
  transports/fabric/window.hpp

if FABRIC
plugin_LTLIBRARIES += zap_fabric.la
zap_fabric_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
zap_fabric_la_LIBADD = libportablefabric.la $(STREAM_LIBS) $(FABRIC_LIBS)
EXTRA_zap_fabric_la_DEPENDENCIES = libzap.la
product_objects += $(zap_fabric_la_OBJECTS)
zap_fabric_la_SOURCES = \
  transports/fabric/domain.cpp \
  transports/fabric/domain.hpp \
  transports/fabric/endpoint.cpp \
  transports/fabric/endpoint.hpp \
  transports/fabric/exit_gate.cpp \
  transports/fabric/exit_gate.hpp \
  transports/fabric/fabric_pipe.cpp \
  transports/fabric/fabric_pipe.hpp \
  transports/fabric/provider_sockets.cpp \
  transports/fabric/provider_sockets.hpp \
  transports/fabric/listener.cpp \
  transports/fabric/listener.hpp \
  transports/fabric/messages.cpp \
  transports/fabric/messages.hpp \
  transports/fabric/one_sided.cpp \
  transports/fabric/one_sided.hpp \
  transports/fabric/plugin.cpp \
  transports/fabric/provider.cpp \
  transports/fabric/provider.hpp \
  transports/fabric/queues.cpp \
  transports/fabric/queues.hpp
endif

# The part of rdma that needs no rdma-core, and so is tested without it.
noinst_LTLIBRARIES += libportablerdma.la
product_objects += $(libportablerdma_la_OBJECTS)
libportablerdma_la_SOURCES = \
  transports/rdma/inventory.cpp \
  transports/rdma/inventory.hpp \
  transports/rdma/key_lists.cpp \
  transports/rdma/key_lists.hpp \
  transports/rdma/selection.cpp \
  transports/rdma/selection.hpp \
  transports/rdma/selector.cpp \
  transports/rdma/selector.hpp \
  transports/rdma/wire.cpp \
  transports/rdma/wire.hpp

if RDMA
plugin_LTLIBRARIES += zap_rdma.la
zap_rdma_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
zap_rdma_la_LIBADD = libportablerdma.la libplugin.la libsupport.la $(RDMA_LIBS)
EXTRA_zap_rdma_la_DEPENDENCIES = libzap.la
product_objects += $(zap_rdma_la_OBJECTS)
zap_rdma_la_SOURCES = \
  transports/rdma/cm_channel.cpp \
  transports/rdma/cm_channel.hpp \
  transports/rdma/connection.cpp \
  transports/rdma/connection.hpp \
  transports/rdma/connection_setup.cpp \
  transports/rdma/data_path.cpp \
  transports/rdma/data_path.hpp \
  transports/rdma/device.cpp \
  transports/rdma/device.hpp \
  transports/rdma/domain.cpp \
  transports/rdma/domain.hpp \
  transports/rdma/inspection.cpp \
  transports/rdma/inspection.hpp \
  transports/rdma/listener.cpp \
  transports/rdma/listener.hpp \
  transports/rdma/options.cpp \
  transports/rdma/options.hpp \
  transports/rdma/plugin.cpp \
  transports/rdma/queue_pair.cpp \
  transports/rdma/queue_pair.hpp \
  transports/rdma/send_queue.cpp \
  transports/rdma/send_queue.hpp \
  transports/rdma/served_atomics.cpp \
  transports/rdma/served_atomics.hpp \
  transports/rdma/survey.cpp \
  transports/rdma/survey.hpp \
  transports/rdma/verbs.cpp \
  transports/rdma/verbs.hpp \
  transports/rdma/windows.cpp \
  transports/rdma/windows.hpp
endif
