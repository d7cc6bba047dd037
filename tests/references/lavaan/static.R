# Holzinger and Swineford's tests: fit statistics, modification indices and measurement invariance.
source("record.R")

factors <- "visual =~ x1 + x2 + x3\ntextual =~ x4 + x5 + x6\nspeed =~ x7 + x8 + x9"
paths <- "x4 ~ x1 + x2\nx5 ~ x4\nx6 ~ x4 + x5"
pupils <- HolzingerSwineford1939
gaps <- pupils
gaps$x1[seq(1, 301, 7)] <- NA
gaps$x5[seq(2, 301, 5)] <- NA

fit <- function(model, ...) sem(model, information = "observed", ...)
with_indices <- function(case, fitted) {
  indices <- modindices(fitted, sort. = TRUE, maximum.number = 4)
  c(case, list(indices = indices[intersect(c("lhs", "op", "rhs", "group", "mi", "epc"), names(indices))]))
}
by_school <- function(model, equal = character()) {
  fitted <- fit(model, pupils, group = "school", group.equal = equal)
  case <- record(fitted, model, list(group = "school", group_equal = I(equal)))
  if (length(equal)) case else with_indices(case, fitted)
}

plain <- fit(factors, pupils)
keep_cases(list(
  factors = with_indices(record(plain, factors), plain),
  paths = record(fit(paths, pupils), paths),
  gaps = record(fit(factors, gaps, missing = "ml"), factors),
  configural = by_school(factors),
  metric = by_school(factors, "loadings"),
  scalar = by_school(factors, c("loadings", "intercepts")),
  moderated = by_school(paths),
  unmoderated = by_school(paths, "regressions")
), "static.json")
