# Random-intercept cross-lagged panel models, written out wide. The tests fit the same models to long data.
source("record.R")
source("wide_text.R")

set.seed(1)
units <- 300
waves <- 4
arm <- rep(c("a", "b"), c(170, 130))
noise <- function(sd = 1) rnorm(units, sd = sd)
trait <- noise()
means <- cbind(0.8 * trait + noise(0.5), 0.4 * trait + noise(0.8), replicate(6, 0.4 * trait + noise(0.6)))
x <- noise(1.2)
y <- 0.4 * x + noise()
long <- NULL
for (wave in 1:waves) {
  if (wave > 1) {
    shock <- noise()
    earlier <- x
    x <- 0.35 * x + 0.05 * wave * y + shock
    y <- ifelse(arm == "a", 0.1, 0.3) * earlier + 0.3 * y + 0.3 * shock + noise(0.9)
  }
  items <- cbind(x %o% c(1, 0.8, 0.7), y %o% c(1, 0.9, 0.6)) + replicate(6, noise(0.6))
  values <- round(cbind(x, y, items) + means + 0.15 * wave, 2)
  colnames(values) <- c("x", "y", "a", "b", "c", "d", "e", "f")
  long <- rbind(long, data.frame(id = 1:units, wave, arm, values))
}
# `stays` marks the rows of a study with dropout, which depends on the first wave's x.
last <- pmin(waves, 1 + rgeom(units, plogis(-2 + 0.5 * long$x[1:units])))
long$stays <- as.integer(long$wave <= last[long$id])
long <- keep_data(long[order(long$id, long$wave), ], "waves.csv")

widen <- function(long) {
  long <- long[names(long) != "stays"]
  reshape(long, direction = "wide", idvar = c("id", "arm"), timevar = "wave", sep = "")
}
dropout <- long[long$stays == 1, ]
dropout$y[dropout$id %% 9 == 0 & dropout$wave == 2] <- NA

observed <- list(x = "x", y = "y")
factors <- list(p = c("a", "b", "c"), q = c("d", "e", "f"))
plain <- "x, y ~ L1(x + y)\nx ~~ y"
measured <- "p =~ a + b + c\nq =~ d + e + f\np, q ~ L1(p + q)\np ~~ q"
everything <- c("intercepts", "variances", "paths")

case <- function(model, constructs, by_wave, data = long, groups = 1, intercepts = "random") {
  text <- wide_text(constructs, waves, by_wave, groups, intercepts == "random")
  fitted <- lavaan(text, widen(data), group = if (groups > 1) "arm", missing = "ml", information = "observed")
  options <- list(by_wave = I(by_wave), initial = "free", intercepts = intercepts, group = if (groups > 1) "arm")
  record(fitted, model, options)
}

keep_cases(list(
  free_paths = case(plain, observed, everything),
  equal_paths = case(plain, observed, c("intercepts", "variances")),
  equal_paths_and_variances = case(plain, observed, "intercepts"),
  no_random_intercepts = case(plain, observed, everything, intercepts = "pooled"),
  dropout = case(plain, observed, everything, dropout),
  indicators = case(measured, factors, everything),
  two_groups = case(plain, observed, everything, groups = 2),
  two_groups_with_dropout = case(plain, observed, c("intercepts", "variances"), dropout, groups = 2)
), "waves.json")
