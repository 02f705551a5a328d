pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = libzap/zap.pc

EXTRA_DIST += libzap/abi.txt libzap/libzap.map

lib_LTLIBRARIES = libzap.la
libzap_la_LIBADD = libcore.la librpc.la libprotocol.la libsupport.la
EXTRA_libzap_la_DEPENDENCIES = libzap/libzap.map
# It is never unloaded, because its threads outlive dlclose().
libzap_la_LDFLAGS = $(AM_LDFLAGS) -version-info 0:0:0 -Wl,-z,nodelete -Wl,-Bsymbolic-functions \
  -Wl,--version-script=$(srcdir)/libzap/libzap.map
product_objects += $(libzap_la_OBJECTS)
libzap_la_SOURCES = \
  libzap/region/api.cpp \
  libzap/region/api_versions.cpp \
  libzap/region/arguments.hpp \
  libzap/region/claim.cpp \
  libzap/region/claim.hpp \
  libzap/region/client.cpp \
  libzap/region/client.hpp \
  libzap/region/errands.cpp \
  libzap/region/errands.hpp \
  libzap/region/follower.cpp \
  libzap/region/follower.hpp \
  libzap/region/handle.cpp \
  libzap/region/handle.hpp \
  libzap/region/history.cpp \
  libzap/region/history.hpp \
  libzap/region/publication.cpp \
  libzap/region/publication.hpp \
  libzap/region/region.cpp \
  libzap/region/region.hpp \
  libzap/region/region_blocking.cpp \
  libzap/region/region_mapping.cpp \
  libzap/region/region_submit.cpp \
  libzap/region/session.cpp \
  libzap/region/session.hpp \
  libzap/region/version_history.cpp \
  libzap/region/version_history.hpp \
  libzap/region/versioned.cpp \
  libzap/region/versioned.hpp

noinst_LTLIBRARIES += libcore.la
product_objects += $(libcore_la_OBJECTS)
libcore_la_SOURCES = \
  libzap/core/address.cpp \
  libzap/core/address.hpp \
  libzap/core/api_alloc.cpp \
  libzap/core/api_connection.cpp \
  libzap/core/api_data.cpp \
  libzap/core/api_endpoint.cpp \
  libzap/core/api_group.cpp \
  libzap/core/api_inspect.cpp \
  libzap/core/api_stats.cpp \
  libzap/core/api_transport.cpp \
  libzap/core/arguments.hpp \
  libzap/core/endpoint.cpp \
  libzap/core/endpoint.hpp \
  libzap/core/endpoint_close.cpp \
  libzap/core/endpoint_open.cpp \
  libzap/core/endpoint_run.cpp \
  libzap/core/endpoint_submit.cpp \
  libzap/core/error.cpp \
  libzap/core/error.hpp \
  libzap/core/grants.cpp \
  libzap/core/grants.hpp \
  libzap/core/group.cpp \
  libzap/core/group.hpp \
  libzap/core/io_thread.cpp \
  libzap/core/io_thread.hpp \
  libzap/core/io_thread_life.cpp \
  libzap/core/item.cpp \
  libzap/core/item.hpp \
  libzap/core/link.cpp \
  libzap/core/link.hpp \
  libzap/core/map.cpp \
  libzap/core/map.hpp \
  libzap/core/names.cpp \
  libzap/core/overlay.hpp \
  libzap/core/placement.cpp \
  libzap/core/placement.hpp \
  libzap/core/plugin_loader.cpp \
  libzap/core/plugin_loader.hpp \
  libzap/core/process.cpp \
  libzap/core/process.hpp \
  libzap/core/settings.cpp \
  libzap/core/settings.hpp \
  libzap/core/thread_stats.cpp \
  libzap/core/thread_stats.hpp \
  libzap/core/transport.cpp \
  libzap/core/transport.hpp \
  libzap/core/watchdog.hpp

noinst_LTLIBRARIES += librpc.la
product_objects += $(librpc_la_OBJECTS)
librpc_la_SOURCES = \
  libzap/rpc/api.cpp \
  libzap/rpc/caller.cpp \
  libzap/rpc/caller.hpp \
  libzap/rpc/channel.cpp \
  libzap/rpc/channel.hpp \
  libzap/rpc/connection.cpp \
  libzap/rpc/connection.hpp \
  libzap/rpc/parcel.hpp \
  libzap/rpc/pool.hpp \
  libzap/rpc/responder.cpp \
  libzap/rpc/responder.hpp \
  libzap/rpc/server.cpp \
  libzap/rpc/server.hpp \
  libzap/rpc/signal.cpp \
  libzap/rpc/signal.hpp \
  libzap/rpc/stream.cpp \
  libzap/rpc/stream.hpp \
  libzap/rpc/wire.cpp \
  libzap/rpc/wire.hpp
