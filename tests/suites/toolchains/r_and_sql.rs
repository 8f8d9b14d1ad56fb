//! What R and SQL need beyond the promises of every language.

use crate::submission::source;

#[test]
fn r_has_its_standard_packages_and_plots_to_a_file() {
    let main = "source('twice.R')
        numbers <- as.numeric(readLines('stdin'))
        setClass('Point', representation(x = 'numeric'))
        cat(sd(twice(new('Point', x = numbers)@x)), commandArgs(TRUE), '')
        png('plot.png'); plot(numbers, main = 'é'); invisible(dev.off())
        cat(rawToChar(readBin('plot.png', 'raw', 4)[2:4]), dir(all.files = TRUE, no.. = TRUE))";
    let submission = source("main.R", main).and("twice.R", "\u{feff}twice <- \\(x) 2 * x\r\n");
    let run = submission.with_arguments(&["a b", "--version"]).input("1\n3\n5\n").run();
    run.ok().prints("4 a b --version PNG main.R plot.png twice.R").has("stderr.bytes", 0);
}

#[test]
fn an_r_program_with_a_syntax_error_does_not_start() {
    let run = source("main.R", "cat('a')\nx <- )\n").run();
    run.verdict("compile").prints("").says("main.R at line 2: unexpected ')'");
    source("main.R", "stop('oops')").run().verdict("exit").complains("oops");
}

#[test]
fn sql_stops_at_its_first_error() {
    let run = source("a.sql", "SELECT 1;\nSELECT * FROM nowhere;\nSELECT 2;").run();
    run.verdict("exit").prints("1\n").complains("line 2: no such table");
    source("a.sql", "\nSELEC 1").run().verdict("compile").says("line 2");
}

#[test]
fn sql_opens_the_database_that_it_is_given_and_reads_other_files() {
    let submission = source("a.sql", ".read more.sql\nSELECT * FROM t")
        .and("more.sql", "INSERT INTO t VALUES (2);");
    submission.folder.sh("sqlite3 shop.db 'CREATE TABLE t(a); INSERT INTO t VALUES (1)'").exits(0);
    let run =
        |name| submission.job().options(&format!("--file shop.db --env DATABASE={name}")).run();
    run("shop.db").ok().prints("1\n2\n");
    run("ship.db").verdict("exit").complains("'ship.db' was not found");
}
