# Precompiled headers. They only save time: each source file includes all that it uses, and
# scripts/lint compiles it without them.
EXTRA_DIST += pch/product.hpp pch/test.hpp
CLEANFILES = pch/*.gch pch/*.gch.d pch/*.gch.sum

if PCH
use_product_pch = -include pch/product.hpp
use_test_pch = -include pch/test.hpp
$(product_objects): pch/product.hpp.gch
$(zap_test_OBJECTS): pch/test.hpp.gch

# A precompiled header belongs to its checkout and differs from run to run. So ccache does not keep
# it, and knows it by the .sum of its input.
precompile = $(MKDIR_P) pch && export CCACHE_DISABLE=1 && \
  set -- $(CXX) $(DEFS) $(DEFAULT_INCLUDES) $$flags $(CPPFLAGS) $(CXXFLAGS) -x c++-header \
    $(srcdir)/$(@:.gch=) && \
  "$$@" -E -P -dD | sha256sum >$@.sum && "$$@" -MD -MP -MF $@.d -c -o $@

pch/product.hpp.gch: $(srcdir)/pch/product.hpp
	$(AM_V_GEN)flags='$(AM_CPPFLAGS) $(PRODUCT_FLAGS)' && $(precompile)

pch/test.hpp.gch: $(srcdir)/pch/test.hpp
	$(AM_V_GEN)flags='$(zap_test_CPPFLAGS) $(TEST_PROGRAM_FLAGS)' && $(precompile)

-include pch/product.hpp.gch.d pch/test.hpp.gch.d
endif
