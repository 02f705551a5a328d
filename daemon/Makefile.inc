bin_PROGRAMS += zapd
zapd_LDFLAGS = $(CLI_LINK_FLAGS)
zapd_LDADD = libdaemon.la libcheckpoint.la $(CLI_LINK_LIBS)
product_objects += $(zapd_OBJECTS)
zapd_SOURCES = daemon/main.cpp

noinst_LTLIBRARIES += libdaemon.la
libdaemon_la_LIBADD = $(DAEMON_LIBS)
product_objects += $(libdaemon_la_OBJECTS)
libdaemon_la_SOURCES = \
  daemon/access/access_control.cpp \
  daemon/access/access_control.hpp \
  daemon/access/authenticator.cpp \
  daemon/access/authenticator.hpp \
  daemon/access/enforcer.cpp \
  daemon/access/enforcer.hpp \
  daemon/access/open_handles.cpp \
  daemon/access/open_handles.hpp \
  daemon/access/policy.cpp \
  daemon/access/policy.hpp \
  daemon/access/proofs.cpp \
  daemon/access/proofs.hpp \
  daemon/access/sessions.cpp \
  daemon/access/sessions.hpp \
  daemon/collect/collector.cpp \
  daemon/collect/collector.hpp \
  daemon/collect/feed.cpp \
  daemon/collect/feed.hpp \
  daemon/collect/mirror.cpp \
  daemon/collect/mirror.hpp \
  daemon/collect/producer.cpp \
  daemon/collect/producer.hpp \
  daemon/collect/provision.cpp \
  daemon/collect/provision.hpp \
  daemon/collect/remote_daemon.cpp \
  daemon/collect/remote_daemon.hpp \
  daemon/collect/ticker.cpp \
  daemon/collect/ticker.hpp \
  daemon/collect/uplink.hpp \
  daemon/collect/upstream.cpp \
  daemon/collect/upstream.hpp \
  daemon/config/config.cpp \
  daemon/config/config.hpp \
  daemon/config/config_reader.cpp \
  daemon/config/feed_rights.cpp \
  daemon/config/feed_rights.hpp \
  daemon/config/identity.cpp \
  daemon/config/identity.hpp \
  daemon/config/yaml.cpp \
  daemon/config/yaml.hpp \
  daemon/handover/handover.cpp \
  daemon/handover/handover.hpp \
  daemon/handover/records.hpp \
  daemon/handover/successor.cpp \
  daemon/handover/successor.hpp \
  daemon/modes.hpp \
  daemon/peers/acceptor.cpp \
  daemon/peers/acceptor.hpp \
  daemon/peers/call.cpp \
  daemon/peers/call.hpp \
  daemon/peers/fence.cpp \
  daemon/peers/fence.hpp \
  daemon/peers/listeners.cpp \
  daemon/peers/listeners.hpp \
  daemon/peers/peer.cpp \
  daemon/peers/peer.hpp \
  daemon/peers/registrar.cpp \
  daemon/peers/registrar.hpp \
  daemon/report/http.cpp \
  daemon/report/http.hpp \
  daemon/report/metrics.cpp \
  daemon/report/report.hpp \
  daemon/report/status.cpp \
  daemon/restart.cpp \
  daemon/runtime/log.cpp \
  daemon/runtime/log.hpp \
  daemon/runtime/meter.hpp \
  daemon/runtime/outcome.cpp \
  daemon/runtime/outcome.hpp \
  daemon/runtime/reserve.cpp \
  daemon/runtime/reserve.hpp \
  daemon/runtime/scheduler.cpp \
  daemon/runtime/scheduler.hpp \
  daemon/runtime/semaphore.hpp \
  daemon/runtime/systemd.cpp \
  daemon/runtime/systemd.hpp \
  daemon/runtime/trimmer.cpp \
  daemon/runtime/trimmer.hpp \
  daemon/runtime/workers.cpp \
  daemon/runtime/workers.hpp \
  daemon/server.cpp \
  daemon/server.hpp \
  daemon/server_mode.cpp \
  daemon/service/admin_handlers.cpp \
  daemon/service/handlers.cpp \
  daemon/service/handlers.hpp \
  daemon/service/login_handlers.cpp \
  daemon/service/producer_handlers.cpp \
  daemon/service/rail_handlers.cpp \
  daemon/service/region_handlers.cpp \
  daemon/service/service.cpp \
  daemon/service/service.hpp \
  daemon/service/version_handlers.cpp \
  daemon/store/alterations.cpp \
  daemon/store/alterations.hpp \
  daemon/store/backing/backing.hpp \
  daemon/store/backing/generations.cpp \
  daemon/store/backing/generations.hpp \
  daemon/store/backing/kernel_quota.cpp \
  daemon/store/backing/kernel_quota.hpp \
  daemon/store/backing/kinds.cpp \
  daemon/store/backing/kinds.hpp \
  daemon/store/backing/packer.cpp \
  daemon/store/backing/packer.hpp \
  daemon/store/backing/raw_backing.cpp \
  daemon/store/backing/raw_backing.hpp \
  daemon/store/backing/segment.cpp \
  daemon/store/backing/segment.hpp \
  daemon/store/backing/slot.cpp \
  daemon/store/backing/slot.hpp \
  daemon/store/backing/slot_pool.cpp \
  daemon/store/backing/slot_pool.hpp \
  daemon/store/backing/source.hpp \
  daemon/store/backing/usage.cpp \
  daemon/store/backing/usage.hpp \
  daemon/store/backing/versioned_backing.cpp \
  daemon/store/backing/versioned_backing.hpp \
  daemon/store/catalog.cpp \
  daemon/store/catalog.hpp \
  daemon/store/checkpointer.cpp \
  daemon/store/checkpointer.hpp \
  daemon/store/declarations.cpp \
  daemon/store/declarations.hpp \
  daemon/store/disk/state_folder.cpp \
  daemon/store/disk/state_folder.hpp \
  daemon/store/expiry.cpp \
  daemon/store/expiry.hpp \
  daemon/store/faults.hpp \
  daemon/store/holders.cpp \
  daemon/store/holders.hpp \
  daemon/store/plan.cpp \
  daemon/store/plan.hpp \
  daemon/store/region.cpp \
  daemon/store/region.hpp \
  daemon/store/save_job.cpp \
  daemon/store/save_job.hpp \
  daemon/test_peers.cpp \
  daemon/warnings.cpp \
  daemon/warnings.hpp

install-exec-hook:
	ln -sf zapd '$(DESTDIR)$(bindir)/zap_test_shared_map'

uninstall-hook:
	rm -f '$(DESTDIR)$(bindir)/zap_test_shared_map'
