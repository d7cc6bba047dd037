# A multilevel VAR as mlVAR fits it: one regression for each variable on all person-centred lags within the day, with
# independent random slopes. Only the regressions are timed.
suppressMessages({library(lme4); library(jsonlite)})
data <- read.csv(commandArgs(TRUE)[1])
names <- grep("^y", names(data), value = TRUE)
before <- match(paste(data$id, data$day, data$time - 1), paste(data$id, data$day, data$time))
lags <- paste0("lag_", names)
for (j in seq_along(names)) {
  column <- data[[names[j]]]
  data[[lags[j]]] <- (column - ave(column, data$id, FUN = function(x) mean(x, na.rm = TRUE)))[before]
}
terms <- paste(lags, collapse = " + ")
regress <- function(name) {
  formula <- as.formula(sprintf("%s ~ %s + (%s || id)", name, terms, terms))
  suppressMessages(suppressWarnings(lmer(formula, data, REML = FALSE)))
}
seconds <- system.time(fits <- lapply(names, regress))[["elapsed"]]
cat(toJSON(list(seconds = seconds, slopes = t(sapply(fits, fixef))[, -1]), auto_unbox = TRUE, digits = 8))
