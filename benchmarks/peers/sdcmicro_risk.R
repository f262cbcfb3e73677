# Arguments: a CSV file and its quasi-identifiers. Times are the median of three runs.
suppressMessages(library(sdcMicro))
arguments <- commandArgs(trailingOnly = TRUE)
keys <- arguments[-1]
table <- read.csv(arguments[1], stringsAsFactors = TRUE)[keys]
table[] <- lapply(table, as.integer) # suda2 scores zeros on text

counting <- scoring <- numeric(3)
for (run in 1:3) {
  counting[run] <- system.time(freqCalc(table, keyVars = keys))[["elapsed"]]
  scoring[run] <- system.time(result <- suda2(table))[["elapsed"]]
}
cat(sprintf(
  '\n{"freq_seconds": %f, "suda_seconds": %f, "suda_sum": %.0f}\n',
  median(counting), median(scoring), sum(result$score)
))
