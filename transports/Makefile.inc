plugindir = $(libdir)/zap
PLUGIN_LINK_FLAGS = $(AM_LDFLAGS) -module -avoid-version \
  -Wl,--version-script=$(srcdir)/transports/plugin.map
EXTRA_DIST += transports/plugin.map

noinst_LTLIBRARIES += libplugin.la libstream.la libtcp.la
libplugin_la_SOURCES = transports/attachment.hpp transports/plugin.cpp transports/plugin.hpp
nodist_libstream_la_SOURCES = transports/stream/folder.cpp
units += $(nodist_libstream_la_SOURCES)
unit_parts += $(EXTRA_libstream_la_SOURCES)
EXTRA_libstream_la_SOURCES = \
  transports/stream/acceptor.cpp \
  transports/stream/acceptor.hpp \
  transports/stream/block.cpp \
  transports/stream/block.hpp \
  transports/stream/bypass.hpp \
  transports/stream/connection.cpp \
  transports/stream/connection.hpp \
  transports/stream/connection_receive.cpp \
  transports/stream/connection_send.cpp \
  transports/stream/frame.cpp \
  transports/stream/frame.hpp \
  transports/stream/input.cpp \
  transports/stream/input.hpp \
  transports/stream/loan.cpp \
  transports/stream/loan.hpp \
  transports/stream/output.cpp \
  transports/stream/output.hpp \
  transports/stream/pipe.hpp \
  transports/stream/table.hpp

libtcp_la_SOURCES = \
  transports/sock/socket.cpp \
  transports/sock/socket.hpp \
  transports/sock/socket_pipe.cpp \
  transports/sock/socket_pipe.hpp
STREAM_LIBS = libstream.la libplugin.la libsupport.la libzap.la

plugin_LTLIBRARIES = zap_sock.la
zap_sock_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
zap_sock_la_LIBADD = libtcp.la $(STREAM_LIBS)
zap_sock_la_SOURCES = transports/sock/plugin.cpp

plugin_LTLIBRARIES += zap_shm.la
zap_shm_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
zap_shm_la_LIBADD = $(STREAM_LIBS)
nodist_zap_shm_la_SOURCES = transports/shm/folder.cpp
units += $(nodist_zap_shm_la_SOURCES)
unit_parts += $(EXTRA_zap_shm_la_SOURCES)
EXTRA_zap_shm_la_SOURCES = \
  transports/shm/channel.cpp \
  transports/shm/channel.hpp \
  transports/shm/offers.cpp \
  transports/shm/offers.hpp \
  transports/shm/plugin.cpp \
  transports/shm/ring_pipe.cpp \
  transports/shm/ring_pipe.hpp \
  transports/shm/rings.cpp \
  transports/shm/rings.hpp \
  transports/shm/segment.hpp \
  transports/shm/socket_name.cpp \
  transports/shm/socket_name.hpp \
  transports/shm/views.cpp \
  transports/shm/views.hpp

plugin_LTLIBRARIES += zap_tls.la
zap_tls_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
zap_tls_la_LIBADD = libtcp.la $(STREAM_LIBS) $(OPENSSL_LIBS)
nodist_zap_tls_la_SOURCES = transports/tls/folder.cpp
units += $(nodist_zap_tls_la_SOURCES)
unit_parts += $(EXTRA_zap_tls_la_SOURCES)
EXTRA_zap_tls_la_SOURCES = \
  transports/tls/context.cpp \
  transports/tls/context.hpp \
  transports/tls/errors.cpp \
  transports/tls/errors.hpp \
  transports/tls/plugin.cpp \
  transports/tls/record_io.cpp \
  transports/tls/record_io.hpp \
  transports/tls/tls_pipe.cpp \
  transports/tls/tls_pipe.hpp

if FABRIC
plugin_LTLIBRARIES += zap_fabric.la
zap_fabric_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
zap_fabric_la_LIBADD = $(STREAM_LIBS) $(FABRIC_LIBS)
nodist_zap_fabric_la_SOURCES = transports/fabric/folder.cpp
units += $(nodist_zap_fabric_la_SOURCES)
unit_parts += $(EXTRA_zap_fabric_la_SOURCES)
EXTRA_zap_fabric_la_SOURCES = \
  transports/fabric/endpoint.cpp \
  transports/fabric/endpoint.hpp \
  transports/fabric/exit_gate.cpp \
  transports/fabric/exit_gate.hpp \
  transports/fabric/fabric_pipe.cpp \
  transports/fabric/fabric_pipe.hpp \
  transports/fabric/idlers.cpp \
  transports/fabric/idlers.hpp \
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
  transports/fabric/queues.hpp \
  transports/fabric/window.cpp \
  transports/fabric/window.hpp
endif

if RDMA
plugin_LTLIBRARIES += zap_rdma.la
zap_rdma_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)
zap_rdma_la_LIBADD = libplugin.la libsupport.la libzap.la $(RDMA_LIBS)
nodist_zap_rdma_la_SOURCES = transports/rdma/folder.cpp
units += $(nodist_zap_rdma_la_SOURCES)
unit_parts += $(EXTRA_zap_rdma_la_SOURCES)
EXTRA_zap_rdma_la_SOURCES = \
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
  transports/rdma/inventory.cpp \
  transports/rdma/inventory.hpp \
  transports/rdma/listener.cpp \
  transports/rdma/listener.hpp \
  transports/rdma/options.cpp \
  transports/rdma/options.hpp \
  transports/rdma/plugin.cpp \
  transports/rdma/queue_pair.cpp \
  transports/rdma/queue_pair.hpp \
  transports/rdma/selection.cpp \
  transports/rdma/selection.hpp \
  transports/rdma/selector.cpp \
  transports/rdma/selector.hpp \
  transports/rdma/send_queue.cpp \
  transports/rdma/send_queue.hpp \
  transports/rdma/served_atomics.cpp \
  transports/rdma/served_atomics.hpp \
  transports/rdma/survey.cpp \
  transports/rdma/survey.hpp \
  transports/rdma/verbs.cpp \
  transports/rdma/verbs.hpp \
  transports/rdma/windows.cpp \
  transports/rdma/windows.hpp \
  transports/rdma/wire.cpp \
  transports/rdma/wire.hpp
endif

# The library looks for plugins in zap/ beside itself. In the build tree they share its folder.
all-local: libzap.la
	$(AM_V_at)ln -sfn . .libs/zap

# Plugins are relinked against the installed library. The variable keeps automake's own rule.
install_plugins = install-pluginLTLIBRARIES
$(install_plugins): install-libLTLIBRARIES
