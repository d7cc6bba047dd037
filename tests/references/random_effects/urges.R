# A mean, an autoregression, a slope and a log variance, each on two traits, by JAGS with flat priors.
# Run in this folder: Rscript urges.R. The data are varying_panels.urges(1), rounded.
suppressMessages({library(rjags); library(jsonlite)})
text <- "model {
  for (i in 1:units) {
    for (k in 1:4) { b[i, k] ~ dnorm(inprod(gamma[k, ], traits[i, ]), 1 / spread[k]^2) }
    for (t in 2:prompts) {
      urge[i, t] ~ dnorm(b[i, 1] + b[i, 2] * (urge[i, t - 1] - b[i, 1]) + b[i, 3] * stress[i, t], exp(-b[i, 4]))
    }
  }
  for (k in 1:4) {
    spread[k] ~ dunif(0, 10)
    for (j in 1:3) { gamma[k, j] ~ dnorm(0, 1e-6) }
  }
}"

posterior <- function(d, draws) {
  units <- length(unique(d$id))
  first <- !duplicated(d$id)
  data <- list(units = units, prompts = nrow(d) / units, traits = cbind(1, d$strain[first], d$support[first]),
               urge = matrix(d$urge, units, byrow = TRUE), stress = matrix(d$stress, units, byrow = TRUE))
  start <- list(.RNG.name = "base::Mersenne-Twister", .RNG.seed = 1, spread = rep(0.5, 4))
  model <- jags.model(textConnection(text), data, start, n.adapt = draws %/% 6, quiet = TRUE)
  chain <- as.matrix(coda.samples(model, c("gamma", "spread"), draws - draws %/% 6, progress.bar = "none"))
  effects <- c("urge", "phi", "beta", "logv")
  chain[, 13:16] <- chain[, 13:16]^2
  colnames(chain) <- paste(c(outer(effects, c("1", "strain", "support"), paste, sep = " ~ "), paste(effects, "~~", effects)), "[between]")
  list(mean = as.list(colMeans(chain)), sd = as.list(apply(chain, 2, sd)))
}

if (sys.nframe() == 0) {
  write_json(posterior(read.csv("urges.csv"), 6000), "urges.json", auto_unbox = TRUE, digits = 5, pretty = TRUE)
}
