# The configuration is a sample, so that an install never replaces the one in use.
dist_doc_DATA = etc/zapd.yaml
EXTRA_DIST += etc/zapctl.bash etc/zapd.service.in etc/zapd.sysusers

completiondir = $(datadir)/bash-completion/completions
systemdunitdir = $(prefix)/lib/systemd/system
sysusersdir = $(prefix)/lib/sysusers.d

install-data-local:
	$(MKDIR_P) '$(DESTDIR)$(completiondir)' '$(DESTDIR)$(systemdunitdir)' '$(DESTDIR)$(sysusersdir)'
	$(INSTALL_DATA) $(srcdir)/etc/zapctl.bash '$(DESTDIR)$(completiondir)/zapctl'
	$(INSTALL_DATA) $(srcdir)/etc/zapd.sysusers '$(DESTDIR)$(sysusersdir)/zapd.conf'
	sed 's|[@]bindir@|$(bindir)|' $(srcdir)/etc/zapd.service.in \
	  >'$(DESTDIR)$(systemdunitdir)/zapd.service'
	chmod 644 '$(DESTDIR)$(systemdunitdir)/zapd.service'

uninstall-etc:
	rm -f '$(DESTDIR)$(completiondir)/zapctl' '$(DESTDIR)$(sysusersdir)/zapd.conf' \
	  '$(DESTDIR)$(systemdunitdir)/zapd.service'

.PHONY: uninstall-etc
