# The plot of scripts/compare. Its argument is a file of titles, each with a ratio's median, least
# and most, and its target.
set datafile separator tab
stats ARG1 using 2 nooutput
set terminal svg size 900, 110 + 30 * STATS_records font "sans,13" background "white" noenhanced
set logscale x
set xrange [0.1:100]
set xtics (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100) nomirror
set yrange [STATS_records - 0.5:-0.5]
set ytics scale 0
set xlabel "libzap's rate over the other's"
set border 1
set grid xtics ytics linecolor "#dddddd" dashtype solid
set key above right
set arrow from 1, graph 0 to 1, graph 1 nohead linecolor "#777777"
plot ARG1 using 2:0:3:4:ytic(1) with xerrorbars pointtype 7 pointsize 0.7 linewidth 1.5 \
       linecolor "#1f5fa8" title "median and range", \
     ARG1 using 5:0 with points pointtype 2 linewidth 2 linecolor "#c8501e" title "target"
