# lavaan's text for a cross-lagged panel model. `constructs` maps each name to its indicators, or to itself if it is
# observed. Column v at wave t is `vt`, the within part of construct c is `wct`, and the unit mean of v is `mv`.
wide_text <- function(constructs, waves, by_wave, groups = 1, has_random_intercepts = TRUE) {
  columns <- unlist(constructs)
  # A label holds a row equal over waves, and never over groups.
  label <- function(kind, ...) {
    if (kind %in% by_wave) return("")
    sprintf("c(%s)*", paste(kind, ..., seq_len(groups), sep = "_", collapse = ", "))
  }
  pairs <- function(names) which(upper.tri(diag(length(names)), diag = TRUE), arr.ind = TRUE)
  lines <- character()
  add <- function(...) lines <<- c(lines, sprintf(...))
  if (has_random_intercepts) {
    for (v in columns) add("m%s =~ %s", v, paste0("1*", v, 1:waves, collapse = " + "))
    add("m%s ~~ m%s", columns[pairs(columns)[, 1]], columns[pairs(columns)[, 2]])
  }
  for (t in 1:waves) {
    add("%s%d ~ 1", columns, t)
    for (one in names(constructs)) {
      items <- constructs[[one]]
      add("w%s%d =~ 1*%s%d", one, t, items[1], t)
      for (item in items[-1]) add("w%s%d =~ %s%s%d", one, t, label("loadings", item), item, t)
      if (length(items) > 1) for (item in items) add("%s%d ~~ %s%s%d", item, t, label("variances", item), item, t)
      for (other in names(constructs)) {
        if (t > 1) add("w%s%d ~ %sw%s%d", one, t, label("paths", one, other), other, t - 1)
        if (one <= other) add("w%s%d ~~ %sw%s%d", one, t, if (t > 1) label("variances", one, other) else "", other, t)
      }
    }
  }
  paste(lines, collapse = "\n")
}
