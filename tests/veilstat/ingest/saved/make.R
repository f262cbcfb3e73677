# Writes the files beside it, which no Python library can write. Needs haven and bit64.
frame <- data.frame(
  id = 1:3,
  size = c(1.5, NA, NaN),
  town = c("Köln", NA, iconv("Zürich", "UTF-8", "latin1")),
  day = as.Date(c("2021-04-03", NA, "1900-01-01")),
  at = as.POSIXct(c("2021-04-03 10:00:00", NA, "1969-01-01 00:00:00"), tz = "UTC")
)
haven::write_sas(frame, "frame.sas7bdat")
system("xz --force frame.sas7bdat")

frame$local <- as.POSIXct(c("2021-04-03 10:00:00.25", NA, NA), tz = "Europe/Berlin")
frame$voted <- c(TRUE, NA, FALSE)
frame$dose <- factor(c("20", NA, "10"))
frame$stay <- as.difftime(c(1.5, NA, 2), units = "hours")
frame$long <- bit64::as.integer64(c("9007199254740993", NA, "-1"))
frame$number_text <- as.character(c(100000, NA, 0.1 + 0.2))
frame$integer_text <- as.character(c(100000L, NA, 3L))
frame$sex <- haven::labelled_spss(c(1, 2, 9), c(man = 1, woman = 2), na_values = 9, label = "Sex")
row.names(frame) <- c("a", "b", "c")
saveRDS(frame, "frame.rds")

saveRDS(data.frame(id = 1:2, pair = I(matrix(1:4, 2))), "matrix.rds")
