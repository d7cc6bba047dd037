# Shared by the scripts in this folder. Run each from here, as in `Rscript waves.R`.
suppressMessages(library(lavaan))

MEASURES <- c(
  "logl", "npar", "aic", "bic", "chisq", "df", "baseline.chisq", "baseline.df", "cfi", "tli",
  "rmsea", "rmsea.ci.lower", "rmsea.ci.upper", "srmr", "srmr_within", "srmr_between"
)

# One case: the text and keywords for semopy_dsem, and what lavaan found for the same model.
record <- function(fit, model, options = NULL) {
  stopifnot(lavInspect(fit, "converged"))
  measures <- unclass(fitMeasures(fit))
  rows <- parameterEstimates(fit, rsquare = TRUE)
  rows$group <- if (is.null(rows$group)) "" else c("", lavInspect(fit, "group.label"))[rows$group + 1]
  if (is.null(rows$level)) rows$level <- 1
  list(
    model = model, options = options, measures = as.list(measures[intersect(MEASURES, names(measures))]),
    rows = rows[c("lhs", "op", "rhs", "level", "group", "est", "se")]
  )
}

# Values are rounded before they are fitted, so that the file holds exactly what lavaan saw.
keep_data <- function(frame, path) {
  write.csv(format(frame, trim = TRUE, scientific = FALSE), path, row.names = FALSE, quote = FALSE)
  read.csv(path)
}

keep_cases <- function(cases, path) {
  lines <- sapply(cases, jsonlite::toJSON, auto_unbox = TRUE, digits = I(9), dataframe = "values", null = "null")
  body <- paste0('"', names(cases), '": ', lines, collapse = ",\n")
  writeLines(sprintf('{"lavaan": "%s", "cases": {\n%s\n}}', packageVersion("lavaan"), body), path)
}
