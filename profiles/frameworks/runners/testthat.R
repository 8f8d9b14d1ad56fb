# Runs testthat, and writes what happens for jailctl. Nothing here is global, since students' scripts clear that.
local(envir = new.env(parent = baseenv()), {
  escaped <- function(text) {
    text <- substr(iconv(enc2utf8(text), "UTF-8", "UTF-8", sub = "?"), 1, 2000)
    text <- gsub("\\", "\\\\", gsub("\r", "", text, fixed = TRUE), fixed = TRUE)
    gsub("\t", "\\t", gsub("\n", "\\n", text, fixed = TRUE), fixed = TRUE)
  }
  write <- function(...) cat(paste0(paste(escaped(c(...)), collapse = "\t"), "\n"), file = "/work/.jaild-events", append = TRUE)
  # Starts a test or a file, and marks its place in the output.
  begin <- function(kind, name) {
    for (stream in list(stdout(), stderr())) cat("\x1e", file = stream)
    write(kind, file, name, sprintf("%.0f", proc.time()[["elapsed"]] * 1000))
  }
  lines <- function(name) readLines(file.path("/program", name), encoding = "UTF-8")
  is_done <- function(name) paste(escaped(c(file, name)), collapse = "\t") %in% done
  unique_name <- function(name, taken) {
    candidates <- c(name, paste0(name, " (", seq_along(taken) + 1, ")"))
    candidates[!candidates %in% taken][[1]]
  }
  is_call_to <- function(code, name) is.call(code) && sub("testthat::", "", deparse(code[[1]])[[1]]) == name
  is_off <- function(code) is_call_to(code, "{") && length(code) > 1 && is_call_to(code[[2]], "skip")
  finish <- function() {
    write("end", "", "")
    quit(save = "no", runLast = FALSE)
  }

  done <- lines("done")
  sources <- lines("sources")
  files <- lines("tests")
  files <- files[!grepl("^(helper|setup|teardown)", basename(files))]
  options(cli.num_colors = 1, crayon.enabled = FALSE, cli.unicode = FALSE, keep.source = FALSE)
  testthat <- loadNamespace("testthat")

  # Lists the tests that can be known without running anything.
  for (file in files) {
    taken <- character()
    parsed <- tryCatch(parse(file, encoding = "UTF-8"), error = function(error) {
      write("mistake", file, "", sub("\n.*", "", conditionMessage(error)))
      finish()
    })
    for (code in parsed) {
      if (is_call_to(code, "test_that") && length(code) == 3 && is.character(code[[2]])) {
        taken <- c(taken, name <- unique_name(code[[2]], taken))
        write(if (is_off(code[[3]])) "off" else "test", file, name)
      } else {
        for (index in seq_len(sum(all.names(code) %in% c("test_that", "it")))) {
          taken <- c(taken, name <- unique_name("another test", taken))
          write("guess", file, name)
        }
      }
    }
  }

  # A test may ask for a file by a path, or a name, that the submission doesn't use.
  students_file <- function(path) {
    if (!is.character(path) || length(path) != 1 || basename(path) %in% basename(c(lines("support"), files))) return(NULL)
    exact <- sources[file.path("/work", sources) == normalizePath(path, mustWork = FALSE)]
    named <- sources[tolower(basename(sources)) == tolower(basename(path))]
    only <- if (length(sources) == 1 && !file.exists(path) && !is_loading) sources
    if (length(found <- c(exact, named, only)) > 0) file.path("/work", found[[1]])
  }

  # Loads a student's file. Its functions count even if a line beside them fails or quits.
  is_loading <- FALSE
  load <- function(path, envir) {
    parsed <- tryCatch(parse(path, encoding = "UTF-8"), error = function(error) {
      text <- sub("/work/", "", conditionMessage(error), fixed = TRUE)
      # The tests may not need this file.
      if (!is_started && length(sources) > 1) {
        load_errors <<- c(load_errors, paste("Syntax error:", text))
        return(NULL)
      }
      for (each in if (is_started) file else files) write("invalid", each, "", paste("Syntax error:", sub("\n.*", "", text)), text)
      if (is_started) stop(error) else finish()
    })
    was_loading <- is_loading
    is_loading <<- TRUE
    folder <- getwd()
    on.exit({
      is_loading <<- was_loading
      setwd(folder)
    })
    setwd(dirname(path))
    for (code in parsed) {
      tryCatch(suppressWarnings(eval(code, envir)), error = function(error) {
        load_errors <<- c(load_errors, paste0("While ", basename(path), " was loaded: ", conditionMessage(error)))
      })
    }
  }
  load_errors <- character()
  is_started <- FALSE
  leave <- function(...) if (is_loading) stop("it called quit()") else base::quit(...)
  source <- function(file, local = FALSE, ...) {
    path <- students_file(file)
    envir <- if (isTRUE(local)) parent.frame() else if (is.environment(local)) local else globalenv()
    if (is.null(path)) base::source(file, envir, ...)
    else if (is.null(running)) invisible(load(path, envir))
    else base::source(path, envir, ...)
  }

  explain <- function(result) sub("^<[^>]*condition>\n", "", conditionMessage(result))
  running <- NULL
  results <- outside <- list()
  report <- function(kind, name, results) {
    is <- function(type) Filter(function(result) inherits(result, paste0("expectation_", type)), results)
    failures <- is(c("failure", "error"))
    if (length(failures) == 0) return(write(if (length(is("skip")) > 0) "skip" else "pass", file, name))
    texts <- vapply(utils::head(failures, 5), function(failure) {
      line <- if (!is.null(failure$srcref)) paste0(file, ":", failure$srcref[[1]], ": ")
      paste0(line, explain(failure))
    }, "")
    write(kind, file, name, explain(failures[[1]]), paste(c(texts, utils::head(load_errors, 3)), collapse = "\n"))
  }
  reporter <- R6::R6Class(inherit = testthat$Reporter, public = list(
    add_result = function(context, test, result) {
      if (!is.null(running)) results[[length(results) + 1]] <<- result
      else if (!is_loading) outside[[length(outside) + 1]] <<- result
    }
  ))

  plain_test_that <- testthat$test_that
  test_that <- function(desc, code) {
    call <- as.call(list(plain_test_that, desc, substitute(code)))
    if (!is.null(running)) return(eval(call, parent.frame()))
    if (is_loading) return(invisible(TRUE))
    taken <<- c(taken, name <- unique_name(paste(c(described, desc), collapse = " > "), taken))
    write("listed", file, "")
    if (is_off(call[[3]])) return(write("off", file, name))
    if (is_done(name)) return(invisible(TRUE))
    begin("start", running <<- name)
    results <<- list()
    on.exit(running <<- NULL)
    eval(call, parent.frame())
    report("fail", name, results)
  }
  described <- character()
  describe <- function(description, code) {
    described <<- c(described, description)
    on.exit(described <<- described[-length(described)])
    it <- function(description, code) {
      eval(as.call(list(test_that, description, if (missing(code)) quote({ skip() }) else substitute(code))), parent.frame())
    }
    eval(substitute(code), list2env(list(it = it), parent = parent.frame()))
  }
  for (name in c("test_that", "describe")) {
    unlockBinding(name, testthat)
    assign(name, get(name), testthat)
  }
  # Backtraces are not shown, and that of an endless recursion takes many seconds.
  for (home in list(testthat, parent.env(testthat))) {
    if (!exists("cnd_entrace", home, inherits = FALSE)) next
    unlockBinding("cnd_entrace", home)
    assign("cnd_entrace", function(condition, ...) condition, home)
  }
  library(testthat)
  attach(list(quit = leave, q = leave, source = source), name = "jaild", warn.conflicts = FALSE)

  # The tests look here first, so that a student's function can't take the place of an expectation.
  guarded <- mget(grep("^expect|^test_that$", getNamespaceExports(testthat), value = TRUE), testthat)
  guarded <- list2env(guarded, parent = globalenv())

  text <- unlist(lapply(c(files, grep("[.][Rr]$", lines("support"), value = TRUE)), readLines, warn = FALSE))
  sourced <- regmatches(text, regexec("^[^#]*\\bsource\\(.*?[\"']([^\"']+[.][Rr])[\"']", text, perl = TRUE))
  if (is.null(unlist(lapply(Filter(length, sourced), function(match) students_file(match[[2]]))))) {
    for (path in rev(sources)) load(file.path("/work", path), globalenv())
  }

  is_started <- TRUE
  for (file in files) {
    if (is_done("")) next
    taken <- character()
    outside <- list()
    begin("open", "")
    tryCatch(
      testthat$test_file(file.path("/work", file), reporter = reporter$new(), env = new.env(parent = guarded)),
      error = function(error) outside[[length(outside) + 1]] <<- testthat$expectation("error", conditionMessage(error))
    )
    kinds <- vapply(outside, function(result) class(result)[[1]], "")
    errors <- outside[kinds == "expectation_error"]
    if (length(errors) > 0) {
      if (grepl("there is no package called", message <- explain(errors[[1]]))) write("mistake", file, "", message)
      report("broken", "", errors)
    }
    if (any(kinds %in% c("expectation_success", "expectation_failure"))) report("fail", "outside test_that()", outside)
    write("close", file, "")
  }
  finish()
})
