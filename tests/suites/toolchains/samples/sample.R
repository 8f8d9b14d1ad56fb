# The same sample in every language: the first argument chooses what it does.
words <- commandArgs(trailingOnly = TRUE)
recurse <- function() recurse() + 1

invisible(switch(words[1],
  ask = {
    input <- file("stdin", "r")
    for (turn in 1:2) cat("é ", readLines(input, 1), "\n", sep = "")
  },
  rest = {
    Sys.sleep(0.3)
    end <- Sys.time() + 0.3
    while (Sys.time() < end) NULL
  },
  hold = lapply(seq_len(as.integer(words[2])), function(n) rep(0.5, 2^17)),
  grab = numeric(2^43),
  recurse = recurse(),
  hang = {
    cat("a\n")
    Sys.sleep(600)
  },
  quit(status = 1)
))
