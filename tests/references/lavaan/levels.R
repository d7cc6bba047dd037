# Two-level models without lags, whose texts mean the same in lavaan and here.
source("record.R")

set.seed(2)
units <- 90
id <- rep(1:units, sample(3:12, units, replace = TRUE))
within <- function(sd = 1) rnorm(length(id), sd = sd)
between <- function(sd = 1) rnorm(units, sd = sd)[id]
trait <- between()
x_mean <- 0.4 * trait + between(0.7)
m_mean <- 0.5 * x_mean + between(0.6)
y_mean <- 0.5 * m_mean + 0.3 * trait + between(0.6)
x <- within()
prompt <- within()
m <- 0.4 * x + within()
y <- 0.3 * m + 0.1 * x + 0.2 * prompt + within()
factor <- (0.4 * x + within()) %o% c(1, 0.8, 0.7, 0.9) + (0.5 * trait + between(0.8)) %o% c(1, 0.7, 0.9, 0.6)
items <- factor + replicate(4, within(0.7) + between(0.45))
colnames(items) <- c("a", "b", "c", "d")
values <- cbind(x = x + x_mean, m = 1 + m + m_mean, y = 2 + y + y_mean, prompt, trait, outcome = 0.6 * y_mean + between())
frame <- keep_data(data.frame(id, round(cbind(values, items), 2)), "levels.csv")

gaps <- frame
gaps$y[seq(1, nrow(gaps), 6)] <- NA
gaps$m[seq(2, nrow(gaps), 7)] <- NA
gaps$outcome[gaps$id %% 10 == 0] <- NA

levels <- function(first, second) sprintf("level: 1\n%s\nlevel: 2\n%s", first, second)
case <- function(model, data = frame, ...) {
  record(sem(model, data, cluster = "id", ...), model)
}
mediation <- levels("m ~ p*x\ny ~ q*m", "m ~ r*x\ny ~ s*m + trait\nindirect_within := p*q\nindirect_between := r*s")
outcome <- levels("y ~ m + prompt", "y ~ m + trait\nm ~ trait\noutcome ~ y")

keep_cases(list(
  regression = case(levels("y ~ x + prompt", "y ~ x + trait")),
  mediation = case(mediation),
  outcome = case(outcome),
  factors = case(levels("f =~ a + b + c + d", "g =~ a + b + c + d")),
  equal_loadings = case(levels("f =~ a + k*b + l*c + n*d", "g =~ a + k*b + l*c + n*d")),
  factors_with_causes = case(levels("f =~ a + b + c + d\nf ~ prompt", "g =~ a + b + c + d\ng ~ trait")),
  gaps = case(levels("y ~ m + prompt\nm ~ 0*prompt", "y ~ m + trait\nm ~ trait\noutcome ~ y"), gaps, missing = "ml")
), "levels.json")
