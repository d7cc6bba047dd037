# A two-level text, with its fit measures.
suppressMessages({library(lavaan); library(jsonlite)})
data <- read.csv(commandArgs(TRUE)[1])
measure <- function() {
  fitMeasures(sem(commandArgs(TRUE)[2], data, cluster = "unit"), c("logl", "chisq", "df", "cfi", "tli", "rmsea", "srmr"))
}
invisible(measure())  # the first call loads code
seconds <- system.time(measures <- measure())[["elapsed"]]
cat(toJSON(c(list(seconds = seconds), as.list(unclass(measures))), auto_unbox = TRUE, digits = 8))
