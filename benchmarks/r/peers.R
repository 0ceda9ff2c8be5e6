# Evaluates each line of its input, and prints one number for it. It runs in a folder that has the data and the template.
invisible(capture.output(TMB::compile("volatility.cpp", framework = "TMBad", flags = "-O2")))
dyn.load(TMB::dynlib("volatility"))
y <- read.csv("returns.csv")$y
herds <- read.csv("herds.csv")

tmb <- function() {
  start <- list(log_scale = log(1.1 * mean(abs(y))), atanh_phi = atanh(0.96), log_sigma = log(0.2), h = 0 * y)
  model <- TMB::MakeADFun(list(y = y), start, random = "h", DLL = "volatility", silent = TRUE)
  fit <- nlminb(model$par, model$fn, model$gr)
  TMB::sdreport(model, skip.delta.method = FALSE)
  -fit$objective
}

glmm <- function() {
  formula <- cbind(incidence, size - incidence) ~ factor(period) + (1 | herd)
  as.numeric(logLik(glmmTMB::glmmTMB(formula, herds, family = binomial)))
}

stochvol <- function() {
  draws <- stochvol::svsample(y, draws = 20000, burnin = 1000, keeptime = "last", quiet = TRUE)
  min(coda::effectiveSize(stochvol::para(draws)[, c("mu", "phi", "sigma")]))
}

input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  cat(sprintf("result %.10f\n", eval(parse(text = line))))
  flush(stdout())
}
