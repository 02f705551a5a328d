dist_man_MANS = \
  man/zap-cluster.7 \
  man/zap-fabric.7 \
  man/zap-rails.7 \
  man/zap-rdma.7 \
  man/zap-region.7 \
  man/zap-rpc.7 \
  man/zap-security.7 \
  man/zap-shm.7 \
  man/zap-sock.7 \
  man/zap-tls.7 \
  man/zap-transport.7 \
  man/zap.7 \
  man/zap.hpp.7 \
  man/zap_addr_parse.3 \
  man/zap_alloc.3 \
  man/zap_client_connect.3 \
  man/zap_client_members.3 \
  man/zap_close.3 \
  man/zap_connect.3 \
  man/zap_ep_state.3 \
  man/zap_err_str.3 \
  man/zap_fence.3 \
  man/zap_fetch_add.3 \
  man/zap_get.3 \
  man/zap_group_new.3 \
  man/zap_inspect.3 \
  man/zap_listen.3 \
  man/zap_map.3 \
  man/zap_new.3 \
  man/zap_plugin.3 \
  man/zap_publish.3 \
  man/zap_read.3 \
  man/zap_region_backup.3 \
  man/zap_region_create.3 \
  man/zap_region_hold.3 \
  man/zap_region_load.3 \
  man/zap_region_open.3 \
  man/zap_region_open_async.3 \
  man/zap_region_read.3 \
  man/zap_region_readv.3 \
  man/zap_region_refresh.3 \
  man/zap_region_resize.3 \
  man/zap_rpc_call.3 \
  man/zap_rpc_connect.3 \
  man/zap_rpc_reply.3 \
  man/zap_rpc_stream_new.3 \
  man/zap_send.3 \
  man/zap_set_interrupt.3 \
  man/zap_thrstat.3 \
  man/zap_traffic.3 \
  man/zapctl.1 \
  man/zapd.8 \
  man/zapd.yaml.5

# Each function that a page's NAME section lists becomes a link to it.
EACH_MAN_ALIAS = for page in $(srcdir)/man/*.3; do \
  for name in $$(sed -n '/^.SH NAME/,/^.- /p' $$page | grep -o 'zap_[a-z0-9_]*' | sed 1d); do

install-data-hook:
	$(EACH_MAN_ALIAS) ln -sf $${page##*/} '$(DESTDIR)$(man3dir)'/$$name.3; done; done

uninstall-local: uninstall-etc
	$(EACH_MAN_ALIAS) rm -f '$(DESTDIR)$(man3dir)'/$$name.3; done; done
