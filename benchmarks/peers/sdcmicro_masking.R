# Arguments: `suppress` or `mdav`, a CSV file, k, and the columns.
suppressMessages(library(sdcMicro))
arguments <- commandArgs(trailingOnly = TRUE)
k <- as.integer(arguments[3])
columns <- arguments[-(1:3)]
table <- read.csv(arguments[2], stringsAsFactors = TRUE)[columns]

if (arguments[1] == "suppress") {
  seconds <- system.time(result <- localSuppression(table, k = k, keyVars = columns))[["elapsed"]]
  loss <- sum(is.na(result$xAnon))
} else {
  seconds <- system.time(result <- microaggregation(table, method = "mdav", aggr = k))[["elapsed"]]
  errors <- colSums((table - result$mx)^2) / colSums(scale(table, scale = FALSE)^2)
  loss <- 100 * mean(errors)
}
cat(sprintf('\n{"seconds": %f, "loss": %f}\n', seconds, loss))
