# A five-wave RI-CLPM with standardised within parts. Run here: Rscript riclpm.R
library(lavaan)
waves <- 1:5
later <- 2:5
terms <- function(...) paste(sprintf(...), collapse = " + ")
previous <- later - 1
text <- c(
  paste("RIx =~", terms("1*x%d", waves)), paste("RIy =~", terms("1*y%d", waves)),
  sprintf("wx%1$d =~ NA*x%1$d", waves), sprintf("wy%1$d =~ NA*y%1$d", waves),
  sprintf("x%1$d ~~ 0*x%1$d", waves), sprintf("y%1$d ~~ 0*y%1$d", waves),
  sprintf("wx%1$d ~ a%1$d*wx%2$d + b%1$d*wy%2$d", later, previous),
  sprintf("wy%1$d ~ c%1$d*wx%2$d + d%1$d*wy%2$d", later, previous),
  "wx1 ~~ cor1*wy1", "wx1 ~~ 1*wx1", "wy1 ~~ 1*wy1",
  sprintf("wx%1$d ~~ rcov%1$d*wy%1$d", later),
  sprintf("wx%1$d ~~ rvx%1$d*wx%1$d", later), sprintf("wy%1$d ~~ rvy%1$d*wy%1$d", later),
  "RIx ~~ RIx + RIy", "RIy ~~ RIy", "RIx ~~ 0*wx1 + 0*wy1", "RIy ~~ 0*wx1 + 0*wy1",
  sprintf("cor%1$d := a%1$d*c%1$d + b%1$d*d%1$d + (a%1$d*d%1$d + b%1$d*c%1$d)*cor%2$d + rcov%1$d", 2:4, 1:3),
  sprintf("rvx%1$d == 1 - (a%1$d*a%1$d + b%1$d*b%1$d + 2*a%1$d*b%1$d*cor%2$d)", later, previous),
  sprintf("rvy%1$d == 1 - (c%1$d*c%1$d + d%1$d*d%1$d + 2*c%1$d*d%1$d*cor%2$d)", later, previous)
)

set.seed(1)
people <- 300
means <- matrix(rnorm(2 * people), people) %*% chol(matrix(c(1, 0.4, 0.4, 1), 2))
within <- matrix(rnorm(2 * people), people)
data <- list()
for (wave in waves) {
  shocks <- matrix(rnorm(2 * people), people) %*% chol(matrix(c(1, 0.3, 0.3, 1), 2))
  within <- within %*% matrix(c(0.3, 0.1, 0.15, 0.25), 2) + shocks
  data[[paste0("x", wave)]] <- round(3 + 0.2 * (means[, 1] + within[, 1]), 3)
  data[[paste0("y", wave)]] <- round(1 + 0.3 * (means[, 2] + within[, 2]), 3)
}
data <- as.data.frame(data)
fit <- lavaan(text, data, meanstructure = TRUE, int.ov.free = TRUE, information = "observed")
rows <- subset(parameterEstimates(fit), op == "~", c(lhs, rhs, est, se))
writeLines(text, "riclpm.txt")
write.csv(data, "riclpm.csv", row.names = FALSE)
jsonlite::write_json(list(loglik = as.numeric(logLik(fit)), paths = rows), "riclpm.json", digits = 8, auto_unbox = TRUE)
