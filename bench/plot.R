# Draws docs/speed.svg from the tables of single operators in the two pages of benchmarks.

# The column "ratio" of the page's table of workloads, named by workload.
read_ratios <- function(page) {
  lines <- readLines(page)
  first <- grep("^\\| workload", lines)[[1]]
  rows <- lines[seq(first, first + match("", lines[-seq_len(first)]) - 1)][-2]
  cells <- trimws(do.call(rbind, strsplit(rows, "|", fixed = TRUE)))
  ratios <- gsub("[*]|\\(.*", "", cells[-1, cells[1, ] == "ratio"])
  stats::setNames(as.double(ratios), cells[-1, 2])
}
cpu <- read_ratios("docs/benchmarks.md")
gpu <- read_ratios("docs/benchmarks-gpu.md")
workloads <- c(setdiff(union(names(cpu), names(gpu)), "tiny"), "tiny")

x <- function(ratio) round(420 + 50 * log2(ratio))
y <- 40 + 26 * seq_along(workloads)
ticks <- c(1 / 16, 1 / 4, 1, 2, 4, 8)
bars <- function(ratio, shift, colour) {
  bar <- '<rect x="%.0f" y="%.0f" width="%.0f" height="9" fill="%s"/>'
  sprintf(bar, pmin(x(ratio), x(1)), y + shift, abs(x(ratio) - x(1)) + 1, colour)[!is.na(ratio)]
}
text <- function(x, y, label, anchor = "start", colour = "#222") {
  sprintf(
    '<text x="%.0f" y="%.0f" text-anchor="%s" fill="%s">%s</text>',
    x,
    y,
    anchor,
    colour,
    label
  )
}
colours <- c("#0072b2", "#d55e00")
height <- max(y) + 45
writeLines(
  con = "docs/speed.svg",
  c(
    sprintf('<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 %.0f"', height),
    '  font-family="sans-serif" font-size="13"><rect width="100%" height="100%" fill="white"/>',
    text(10, 22, "Times as fast as the best of NumPy or CuPy, and PyTorch"),
    text(c(480, 560), 22, c("2 cores", "H200"), colour = colours),
    sprintf('<path d="M%.0f 48V%.0f" stroke="#ccc"/>', x(ticks), height - 28),
    text(x(ticks), height - 12, c("1/16", "1/4", 1, 2, 4, 8), "middle"),
    text(10, y + 4, workloads),
    bars(cpu[workloads], -10, colours[[1]]),
    bars(gpu[workloads], 0, colours[[2]]),
    "</svg>"
  )
)
