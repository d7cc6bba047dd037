# The parameters that lavaan's sem() gives to texts with levels, random slopes and groups.
# Run in this folder: Rscript lavaan.R
suppressMessages(library(lavaan))
set.seed(1)
id <- rep(1:60, each = 10)
data <- data.frame(id = id, g = ifelse(id > 30, "b", "a"))
for (name in c(paste0("y", 1:6), "x", "z")) data[[name]] <- rnorm(600) + rnorm(60)[id]
for (name in c("w", "o")) data[[name]] <- rnorm(60)[id]

describe <- function(text, ...) {
  options <- list(...)
  if (grepl("level:", text)) options$cluster <- "id"
  fit <- suppressWarnings(do.call(sem, c(list(gsub("; ", "\n", text), data, do.fit = FALSE), options)))
  table <- parTable(fit)
  rows <- table[table$op %in% c("~", "=~", "~~", "~1") & table$exo == 0, ]
  rows <- rows[!(rows$op == "=~" & rows$lhs == rows$rhs), ]
  block <- rows$block - 1
  levels <- if (is.null(options$cluster)) 1 else 2
  list(
    text = text,
    groups = if (is.null(options$group)) list() else list("a", "b"),
    group_equal = as.list(options$group.equal),
    rows = data.frame(
      lhs = rows$lhs, op = rows$op, rhs = rows$rhs, level = block %% levels + 1, group = block %/% levels + 1,
      fixed = ifelse(rows$free == 0, rows$ustart, NA), label = rows$label,
      random = if (is.null(rows$rv)) "" else rows$rv
    )
  )
}

two <- function(within, between) describe(paste0("level: 1; ", within, "; level: 2; ", between))
grouped <- function(text, ...) describe(text, group = "g", group.equal = c(...))
factors <- "f =~ y1 + y2 + y3; h =~ y4 + y5 + y6; y1 ~~ y4"
cases <- suppressMessages(list(
  two("y1 + y2 ~ x", "y1 + y2 ~ w"),
  two("y1 + y2 ~ x", "y1 ~~ y1; y2 ~~ y2"),
  two("y1 ~~ y1; y2 ~~ y2", "y1 ~ w; y2 ~~ y2"),
  two("y1 ~ x", "y1 ~ x + w; o ~ y1"),
  two("y1 ~ x", "y1 ~~ x"),
  two("y1 ~ x", "o ~ y1 + w"),
  two("y1 ~ x + z", "y1 ~ w; x ~ w; o ~ x"),
  two("y1 ~ x + z", "y1 ~ x + z + w; x ~~ x"),
  two("y1 ~ x + z; x ~~ z", "y1 ~ w + o; w ~ 1"),
  two("y1 ~ x; y1 ~ 1", "y1 ~ w"),
  two("y1 ~ a*x", "y1 ~ a*x; twice := 2*a"),
  two("f =~ y1 + y2 + y3; f + y4 ~ x", "t =~ y1 + y2 + y3; t + o ~ w; y4 ~~ y4"),
  two("f =~ y1 + l*y2 + y3; h =~ y4 + y5 + y6", "f =~ y1 + l*y2 + y3; o ~ f + w"),
  two("f =~ y1 + 2*y2 + y3; h =~ y4; y3 ~ x; y5 ~ f", "t =~ y1; u =~ NA*y2 + y3; u ~~ 1*u"),
  two("y1 ~ rv('s')*x + rv('t')*z", "y1 ~~ y1"),
  two("y1 ~ rv('s')*x + rv('t')*z", "y1 + s + t ~ w"),
  two("y1 + y2 ~ z; y1 ~ rv('s')*x", "y1 + y2 ~ w; y1 ~~ s"),
  grouped(factors),
  grouped(factors, "loadings"),
  grouped(paste(factors, "; h ~ x"), "loadings", "intercepts"),
  grouped(factors, "loadings", "intercepts", "means"),
  grouped(factors, "residuals", "residual.covariances"),
  grouped(factors, "lv.variances", "lv.covariances"),
  grouped("y1 ~ x + z; y2 ~ y1", "regressions", "intercepts"),
  grouped("f =~ NA*y1 + y2 + y3; f ~~ 1*f", "loadings"),
  grouped("f =~ y1 + c(a, b)*y2 + c(NA, 1)*y3; f ~ 0*1", "loadings", "intercepts"),
  grouped("f =~ c(1, NA)*y1 + a*y2 + y3; f ~~ c(NA, 1)*f"),
  grouped("group: a; y1 ~ x + z; group: b; y1 ~ x", "regressions"),
  grouped("group: 1; y1 ~ k*x; group: 2; y1 ~ k*x + z"),
  grouped("group: a; level: 1; y1 ~ x; level: 2; y1 ~ w; group: b; level: 1; y1 ~ x + z; level: 2; y1 ~~ y1")
))
writeLines(vapply(cases, jsonlite::toJSON, "", auto_unbox = TRUE, dataframe = "values", na = "null"), "lavaan.jsonl")
