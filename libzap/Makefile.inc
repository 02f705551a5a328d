pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = libzap/zap.pc

cmakedir = $(libdir)/cmake/zap
cmake_DATA = libzap/zapConfig.cmake libzap/zapConfigVersion.cmake
DISTCLEANFILES = $(cmake_DATA)
$(cmake_DATA): Makefile $(srcdir)/libzap/zapConfig.cmake.in $(srcdir)/libzap/zapConfigVersion.cmake.in
	$(AM_V_GEN)sed -e 's|[@]libdir@|$(libdir)|' -e 's|[@]includedir@|$(includedir)|' \
	  -e 's|[@]VERSION@|$(VERSION)|' $(srcdir)/$@.in >$@

EXTRA_DIST += libzap/abi.txt libzap/libzap.map libzap/zapConfig.cmake.in \
  libzap/zapConfigVersion.cmake.in

lib_LTLIBRARIES = libzap.la
libzap_la_LIBADD = libcore.la librpc.la libcheckpoint.la libprotocol.la libsupport.la
EXTRA_libzap_la_DEPENDENCIES = libzap/libzap.map
# It is never unloaded, because its threads outlive dlclose().
libzap_la_LDFLAGS = $(AM_LDFLAGS) -version-info 0:0:0 -Wl,-z,nodelete -Wl,-Bsymbolic-functions \
  -Wl,--version-script=$(srcdir)/libzap/libzap.map
product_objects += $(libzap_la_OBJECTS)
libzap_la_SOURCES = \
  libzap/api/administration.cpp \
  libzap/api/copies.cpp \
  libzap/api/region.cpp \
  libzap/api/region_arguments.hpp \
  libzap/api/region_data.cpp \
  libzap/api/versions.cpp \
  libzap/region/all_members.cpp \
  libzap/region/all_members.hpp \
  libzap/region/backup.cpp \
  libzap/region/backup.hpp \
  libzap/region/bounce_buffers.cpp \
  libzap/region/bounce_buffers.hpp \
  libzap/region/claim.cpp \
  libzap/region/claim.hpp \
  libzap/region/client.cpp \
  libzap/region/client.hpp \
  libzap/region/connection.cpp \
  libzap/region/connection.hpp \
  libzap/region/copy.cpp \
  libzap/region/copy.hpp \
  libzap/region/dial.cpp \
  libzap/region/dial.hpp \
  libzap/region/direct.cpp \
  libzap/region/direct.hpp \
  libzap/region/expiry_guard.cpp \
  libzap/region/expiry_guard.hpp \
  libzap/region/follower.cpp \
  libzap/region/follower.hpp \
  libzap/region/handle.cpp \
  libzap/region/handle.hpp \
  libzap/region/history.cpp \
  libzap/region/history.hpp \
  libzap/region/holdings.cpp \
  libzap/region/holdings.hpp \
  libzap/region/login.cpp \
  libzap/region/login.hpp \
  libzap/region/members.cpp \
  libzap/region/members.hpp \
  libzap/region/name_lookup.cpp \
  libzap/region/name_lookup.hpp \
  libzap/region/open_handle.hpp \
  libzap/region/pointer.cpp \
  libzap/region/pointer.hpp \
  libzap/region/publication.cpp \
  libzap/region/publication.hpp \
  libzap/region/rail.cpp \
  libzap/region/rail.hpp \
  libzap/region/rail_balance.cpp \
  libzap/region/rail_balance.hpp \
  libzap/region/rail_watch.cpp \
  libzap/region/rail_watch.hpp \
  libzap/region/rails.cpp \
  libzap/region/rails.hpp \
  libzap/region/ranges.cpp \
  libzap/region/ranges.hpp \
  libzap/region/remote_memory.cpp \
  libzap/region/remote_memory.hpp \
  libzap/region/remote_memory_checks.cpp \
  libzap/region/remote_memory_order.cpp \
  libzap/region/route.cpp \
  libzap/region/route.hpp \
  libzap/region/scattered_value.cpp \
  libzap/region/scattered_value.hpp \
  libzap/region/shards.cpp \
  libzap/region/shards.hpp \
  libzap/region/side_maps.cpp \
  libzap/region/side_maps.hpp \
  libzap/region/striping.cpp \
  libzap/region/striping.hpp \
  libzap/region/transfer.cpp \
  libzap/region/transfer.hpp \
  libzap/region/version_history.cpp \
  libzap/region/version_history.hpp \
  libzap/region/versioned.cpp \
  libzap/region/versioned.hpp \
  libzap/region/written_blocks.hpp

noinst_LTLIBRARIES += libcore.la
product_objects += $(libcore_la_OBJECTS)
libcore_la_SOURCES = \
  libzap/api/address.cpp \
  libzap/api/alloc.cpp \
  libzap/api/arguments.hpp \
  libzap/api/connection.cpp \
  libzap/api/data.cpp \
  libzap/api/endpoint.cpp \
  libzap/api/group.cpp \
  libzap/api/inspect.cpp \
  libzap/api/map.cpp \
  libzap/api/names.cpp \
  libzap/api/plugin.cpp \
  libzap/api/stats.cpp \
  libzap/api/transport.cpp \
  libzap/core/base/address.cpp \
  libzap/core/base/address.hpp \
  libzap/core/base/counted.hpp \
  libzap/core/base/error.cpp \
  libzap/core/base/error.hpp \
  libzap/core/base/process.cpp \
  libzap/core/base/process.hpp \
  libzap/core/base/settings.cpp \
  libzap/core/base/settings.hpp \
  libzap/core/endpoint/arrival.cpp \
  libzap/core/endpoint/arrival.hpp \
  libzap/core/endpoint/caller_polling.hpp \
  libzap/core/endpoint/connection.cpp \
  libzap/core/endpoint/connection.hpp \
  libzap/core/endpoint/connection_driving.cpp \
  libzap/core/endpoint/dialer.cpp \
  libzap/core/endpoint/dialer.hpp \
  libzap/core/endpoint/dispatcher.cpp \
  libzap/core/endpoint/dispatcher.hpp \
  libzap/core/endpoint/endpoint.cpp \
  libzap/core/endpoint/endpoint.hpp \
  libzap/core/endpoint/endpoint_base.cpp \
  libzap/core/endpoint/endpoint_base.hpp \
  libzap/core/endpoint/link_runner.hpp \
  libzap/core/endpoint/listener.cpp \
  libzap/core/endpoint/listener.hpp \
  libzap/core/endpoint/operations.cpp \
  libzap/core/endpoint/operations.hpp \
  libzap/core/endpoint/overlay.hpp \
  libzap/core/endpoint/watchdog.hpp \
  libzap/core/loop/affinity.cpp \
  libzap/core/loop/affinity.hpp \
  libzap/core/loop/caller_executor.cpp \
  libzap/core/loop/caller_executor.hpp \
  libzap/core/loop/group.cpp \
  libzap/core/loop/group.hpp \
  libzap/core/loop/io_thread.cpp \
  libzap/core/loop/io_thread.hpp \
  libzap/core/loop/io_thread_driving.cpp \
  libzap/core/loop/loop_executor.cpp \
  libzap/core/loop/loop_executor.hpp \
  libzap/core/loop/runnable.cpp \
  libzap/core/loop/runnable.hpp \
  libzap/core/loop/signal.cpp \
  libzap/core/loop/signal.hpp \
  libzap/core/loop/thread_stats.cpp \
  libzap/core/loop/thread_stats.hpp \
  libzap/core/loop/time_sharing.hpp \
  libzap/core/memory/grants.cpp \
  libzap/core/memory/grants.hpp \
  libzap/core/memory/item.cpp \
  libzap/core/memory/item.hpp \
  libzap/core/memory/map.cpp \
  libzap/core/memory/map.hpp \
  libzap/core/memory/mapped_buffer.hpp \
  libzap/core/memory/traffic.hpp \
  libzap/core/memory/view.cpp \
  libzap/core/memory/view.hpp \
  libzap/core/plugin/addressing.cpp \
  libzap/core/plugin/addressing.hpp \
  libzap/core/plugin/link.cpp \
  libzap/core/plugin/link.hpp \
  libzap/core/plugin/plugin_loader.cpp \
  libzap/core/plugin/plugin_loader.hpp \
  libzap/core/plugin/transport.cpp \
  libzap/core/plugin/transport.hpp

noinst_LTLIBRARIES += librpc.la
product_objects += $(librpc_la_OBJECTS)
librpc_la_SOURCES = \
  libzap/api/rpc.cpp \
  libzap/rpc/caller.cpp \
  libzap/rpc/caller.hpp \
  libzap/rpc/channel.cpp \
  libzap/rpc/channel.hpp \
  libzap/rpc/connection.cpp \
  libzap/rpc/connection.hpp \
  libzap/rpc/responder.cpp \
  libzap/rpc/responder.hpp \
  libzap/rpc/server.cpp \
  libzap/rpc/server.hpp \
  libzap/rpc/stream.cpp \
  libzap/rpc/stream.hpp \
  libzap/rpc/wire.cpp \
  libzap/rpc/wire.hpp
