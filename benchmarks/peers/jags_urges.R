# Times the JAGS reference of the tests: 3,000 draws of one chain, of which 500 adapt.
suppressMessages({library(rjags); library(jsonlite)})
here <- dirname(sub("--file=", "", grep("--file=", commandArgs(), value = TRUE)))
source(file.path(here, "..", "..", "tests", "references", "random_effects", "urges.R"))
data <- read.csv(commandArgs(TRUE)[1])
seconds <- system.time(found <- posterior(data, 3000))[["elapsed"]]
cat(toJSON(c(list(seconds = seconds), found), auto_unbox = TRUE, digits = 6))
