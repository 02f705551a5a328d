# From the samples of scripts/compare to its tables, and to the file `bars` for its plot.
# A ratio is the median of the ratios within each round.

BEGIN {
  FS = "\t"
  region_target = 0.8
  ours = "^(busy|busy again|adaptive|sleep|plain|region)$"
}

$1 == "row" && !($2 in target) {
  titles[++rows] = $2
  reference[$2] = "^(" $3 ")$"
  target[$2] = $4
  bytes[$2] = $5
}

$1 == "rate" {
  if (!(($2, $3) in rates) && $3 !~ ours) others[$2, ++other_count[$2]] = $3
  rates[$2, $3] = rates[$2, $3] " " $5
  cpu[$2, $3] = cpu[$2, $3] " " $6
}

$1 == "figure" {
  if (!($2 in values)) figures[++figure_count] = $2
  values[$2] = values[$2] " " $3
}

$1 == "counts" {
  counts = counts sprintf("| %s | %.1f | %.3f | %.2f |\n", $2, $4 / $5, $6 / $3, $7 / $3)
}

# Of a list with spaces. It also sets `least` and `most`.
function median(list,    sorted, count, i, j, value) {
  count = split(list, sorted, " ")
  for (i = 2; i <= count; i++) {
    value = sorted[i] + 0
    for (j = i; j > 1 && sorted[j - 1] + 0 > value; j--) sorted[j] = sorted[j - 1]
    sorted[j] = value
  }
  least = sorted[1]
  most = sorted[count]
  return (sorted[int((count + 1) / 2)] + sorted[int(count / 2) + 1]) / 2
}

function ratio(title, one, other,    above, below, count, i, list) {
  count = split(rates[title, one], above, " ")
  split(rates[title, other], below, " ")
  for (i = 1; i <= count; i++) list = list " " above[i] / below[i]
  return median(list)
}

function short(number) {
  return sprintf(number >= 100 ? "%.0f" : number >= 10 ? "%.1f" : number >= 0.1 ? "%.2f" : "%.3f", number)
}

function with_range(middle, unit, scale) {
  return short(middle / scale) unit " (" short(least / scale) " to " short(most / scale) ")"
}

function rate(title, contender, ranged,    middle, unit, scale) {
  middle = median(rates[title, contender])
  unit = middle >= 1e6 ? " M/s" : middle >= 1e3 ? " k/s" : "/s"
  scale = middle >= 1e6 ? 1e6 : middle >= 1e3 ? 1e3 : 1
  if (bytes[title] > 0) {
    unit = " GB/s"
    scale = 1e9 / bytes[title]
  }
  return ranged ? with_range(middle, unit, scale) : short(middle / scale) unit
}

function best_reference(title,    i, name, best) {
  for (i = 1; i <= other_count[title]; i++) {
    name = others[title, i]
    if (name ~ reference[title] && (best == "" || median(rates[title, name]) > median(rates[title, best])))
      best = name
  }
  return best
}

function judged(middle, wanted) {
  return with_range(middle, "", 1) (middle < wanted ? ", **missed**" : "")
}

function comparison(title,    best, i, list, plain, middle, cell) {
  for (i = 1; i <= other_count[title]; i++)
    list = list (i > 1 ? "<br>" : "") others[title, i] " " rate(title, others[title, i], 1)
  if ((best = best_reference(title)) != "") {
    if ((title, "plain") in rates) plain = judged(ratio(title, "plain", best), target[title])
    middle = ratio(title, "busy", best)
    cell = judged(middle, target[title])
    printf "%s\t%g\t%g\t%g\t%g\n", title " / " best, middle, least, most, target[title] > bars
    best = target[title] " x " best
  }
  printf "| %s | %s | %s | %s | %s | %s |\n", title, rate(title, "busy", 1), list, best, cell, plain
}

function mode(title, name) {
  if (cpu[title, name] !~ /[0-9]/) name = "plain"
  return rate(title, name, 0) ", " short(median(cpu[title, name])) " µs"
}

function modes(title,    region) {
  if ((title, "region") in rates) region = judged(ratio(title, "region", "busy again"), region_target)
  printf "| %s | %s | %s | %s | %s |\n", title, mode(title, "busy"), mode(title, "adaptive"),
    mode(title, "sleep"), region
}

END {
  if (rows > 0) {
    print "| Work | `zapctl bench` | Peers and limits | Target | Ratio | With `zap.h` alone |"
    print "|---|---|---|---|---|---|"
    for (row = 1; row <= rows; row++) comparison(titles[row])
    print "\n| Rate, and CPU time for each | `busy` | `adaptive` | `sleep` | A region (target: " region_target " x `busy`) |"
    print "|---|---|---|---|---|"
    for (row = 1; row <= rows; row++) modes(titles[row])
  }
  if (figure_count > 0) print "\n| Figure | Median (range) |\n|---|---|"
  for (row = 1; row <= figure_count; row++)
    printf "| %s | %s |\n", figures[row], with_range(median(values[figures[row]]), "", 1)
  if (counts != "") {
    print "\n| On `rdma` | Work requests for each doorbell | Completions for each operation | Copies for each |"
    printf "|---|---|---|---|\n%s", counts
  }
}
