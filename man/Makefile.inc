dist_man_MANS = \
  man/zap.7 \
  man/zapctl.1 \
  man/zapd.8
