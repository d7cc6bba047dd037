# The RI-CLPM written out wide. lavaan() also fits the saturated and the baseline model. Reshaping is not timed.
suppressMessages({library(lavaan); library(jsonlite)})
here <- dirname(sub("--file=", "", grep("--file=", commandArgs(), value = TRUE)))
source(file.path(here, "..", "..", "tests", "references", "lavaan", "wide_text.R"))
long <- read.csv(commandArgs(TRUE)[1])
kind <- commandArgs(TRUE)[2]
wide <- reshape(long, direction = "wide", idvar = c("id", "arm"), timevar = "wave", sep = "")
constructs <- if (kind == "indicators") list(p = c("a", "b", "c"), q = c("d", "e", "f")) else list(x = "x", y = "y")
groups <- if (kind == "two groups") 2 else 1
text <- wide_text(constructs, max(long$wave), c("intercepts", "variances", if (kind != "equal paths") "paths"), groups)
measure <- function() {
  fit <- lavaan(text, wide, group = if (groups > 1) "arm", missing = commandArgs(TRUE)[3])
  fitMeasures(fit, c("logl", "chisq", "df", "cfi", "tli", "rmsea", "srmr"))
}
invisible(measure())  # the first call loads code
seconds <- system.time(measures <- measure())[["elapsed"]]
cat(toJSON(c(list(seconds = seconds), as.list(unclass(measures))), auto_unbox = TRUE, digits = 8))
