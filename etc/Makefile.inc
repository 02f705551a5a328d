# The configuration is a sample, so that an install never replaces the one in use.
dist_doc_DATA = etc/zapd.yaml
EXTRA_DIST += etc/zapctl.bash etc/zapctl-publish@.service.in etc/zapd.service.in etc/zapd.sysusers

completiondir = $(datadir)/bash-completion/completions
systemdunitdir = $(prefix)/lib/systemd/system
sysusersdir = $(prefix)/lib/sysusers.d
systemd_units = zapctl-publish@.service zapd.service

install-data-local:
	$(MKDIR_P) '$(DESTDIR)$(completiondir)' '$(DESTDIR)$(systemdunitdir)' '$(DESTDIR)$(sysusersdir)'
	$(INSTALL_DATA) $(srcdir)/etc/zapctl.bash '$(DESTDIR)$(completiondir)/zapctl'
	$(INSTALL_DATA) $(srcdir)/etc/zapd.sysusers '$(DESTDIR)$(sysusersdir)/zapd.conf'
	for unit in $(systemd_units); do \
	  sed 's|[@]bindir@|$(bindir)|' $(srcdir)/etc/$$unit.in >'$(DESTDIR)$(systemdunitdir)'/$$unit && \
	  chmod 644 '$(DESTDIR)$(systemdunitdir)'/$$unit || exit; \
	done

uninstall-etc:
	rm -f '$(DESTDIR)$(completiondir)/zapctl' '$(DESTDIR)$(sysusersdir)/zapd.conf'
	for unit in $(systemd_units); do rm -f '$(DESTDIR)$(systemdunitdir)'/$$unit || exit; done

.PHONY: uninstall-etc
