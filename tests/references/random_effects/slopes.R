# Random slopes without lags, by lavaan and lme4. Run in this folder: Rscript slopes.R
suppressMessages({library(lavaan); library(lme4); library(jsonlite)})
set.seed(7)
units <- 80
id <- rep(seq_len(units), sample(4:14, units, replace = TRUE))
rows <- length(id)
unit <- function(sd = 1) rnorm(units, 0, sd)[id]
w <- unit(); mean_y <- unit(0.8)
s1 <- 0.5 + 0.25 * w + 0.2 * mean_y + unit(0.35); s2 <- -0.3 + unit(0.4)
d <- data.frame(id, w, x1 = rnorm(rows, 1), x2 = rnorm(rows), x3 = rnorm(rows) + unit(0.9))
d$y <- 2 + 0.4 * w + mean_y + s1 * d$x1 + s2 * d$x2 + rnorm(rows)
d$gappy <- ifelse(runif(rows) < 0.2, NA, d$y)
d$z <- 1 + 0.8 * s1 + 0.4 * mean_y + unit(0.6)
d$centred <- 1 + mean_y + s1 * (d$x3 - ave(d$x3, id)) + 0.3 * ave(d$x3, id) + rnorm(rows)
d$aligned <- mean_y + (0.3 + 0.15 * mean_y) * d$x2 + rnorm(rows)
within <- s1 * d$x1 + s2 * d$x2 + rnorm(rows, 0, 0.7)
for (j in 1:3) d[[paste0("i", j)]] <- j + c(1, 0.8, 1.2)[j] * (within + 1.5 * mean_y + 0.6 * w) + unit(0.8) + rnorm(rows, 0, 0.6)
d <- round(d, 4)
# The slope is a function of the mean, so about half of all draws give a singular fit.
while (!isSingular(suppressMessages(lmer(aligned ~ x2 + (x2 | id), d, REML = FALSE)))) {
  d$aligned <- round(mean_y + (0.3 + 0.15 * mean_y) * d$x2 + rnorm(rows), 4)
}
write.csv(d, "slopes.csv", row.names = FALSE, na = "")

texts <- list(
  moderation = 'level: 1\n y ~ rv("s1")*x1 + rv("s2")*x2\nlevel: 2\n y + s1 + s2 ~ w\n y ~~ s1',
  outcome = 'level: 1\n y ~ rv("s1")*x1 + x2\nlevel: 2\n zf =~ z\n z ~~ 0.2*z\n zf ~ s1 + fy\n fy =~ y\n y ~~ 0*y\n fy ~~ s1',
  factor = 'level: 1\n fw =~ i1 + i2 + i3\n fw ~ rv("s1")*x1 + rv("s2")*x2\nlevel: 2\n fb =~ i1 + i2 + i3\n s1 + s2 + fb ~ w',
  latent_centring = 'level: 1\n centred ~ rv("s")*x3\nlevel: 2\n centred ~ x3\n centred ~~ s',
  missing = 'level: 1\n gappy ~ rv("s1")*x1 + x2\nlevel: 2\n gappy + s1 ~ w\n gappy ~~ s1'
)
by_lavaan <- lapply(names(texts), function(name) {
  fit <- sem(texts[[name]], d, cluster = "id", missing = if (name == "missing") "ml" else "listwise",
             optim.method = "nlminb")
  table <- parTable(fit)
  list(text = texts[[name]], loglik = as.numeric(logLik(fit)),
       rows = table[table$free > 0, c("lhs", "op", "rhs", "level", "est", "se")])
})
names(by_lavaan) <- names(texts)

by_lme4 <- lapply(c(correlated = y ~ x1 * w + x2 + (x1 + x2 | id), singular = aligned ~ x2 + (x2 | id)), function(formula) {
  fit <- lmer(formula, d, REML = FALSE, control = lmerControl("bobyqa", optCtrl = list(rhoend = 1e-9)))
  list(loglik = as.numeric(logLik(fit)), fixed = as.list(fixef(fit)), covariance = VarCorr(fit)$id[, ],
       residual = sigma(fit)^2, is_singular = isSingular(fit), effects = unname(as.matrix(ranef(fit)$id)),
       effect_errors = sqrt(t(apply(attr(ranef(fit)$id, "postVar"), 3, diag))))
})
versions <- sapply(c("lavaan", "lme4"), function(name) format(packageVersion(name)), simplify = FALSE)
write_json(list(versions = versions, lavaan = by_lavaan, lme4 = by_lme4), "slopes.json", auto_unbox = TRUE, digits = 7)
