//! What Octave and Pascal need beyond the promises of every language.

use crate::submission::source;

#[test]
fn an_octave_script_calls_the_function_files_beside_it() {
    let twice = "function y = twice(x)\r\n  y = 2 * x;\r\nend\r\n";
    let run = source("main.m", "disp(twice([1 2] * [3; 4]))").and("twice.M", twice).run();
    run.ok().prints("22\n").check(run.stderr.is_empty(), "no warning");
}

#[test]
fn a_syntax_error_is_compile_until_octave_has_printed_something() {
    source("main.m", "1;\nx = = 1\n").run().verdict("compile").says("line 2: x = = 1");
    let later =
        source("main.m", "disp(1); broken();").and("broken.m", "function broken()\nx = = 1\nend");
    later.run().verdict("exit").complains("parse error");
}

#[test]
fn a_pascal_program_uses_its_units_and_includes_whatever_was_compiled_before() {
    let unit = "unit Numbers; interface {$I answer.inc} implementation end.";
    let submission = source("main.pas", "uses Numbers; begin writeln(answer) end.")
        .and("numbers.pp", unit)
        .and("numbers.ppu", "from another machine")
        .and("answer.inc", "\u{feff}const answer = 42;\r\n");
    let run = submission.run();
    run.ok().prints("42\n").check(run.stderr.is_empty(), "no warning");
}

#[test]
fn a_pascal_unit_alone_is_no_program() {
    source("a.pas", "unit a; interface implementation end.").run().verdict("compile");
}

#[test]
fn pascal_takes_flags_and_tells_of_a_refused_allocation_without_sysutils() {
    let past_the_end = "var a: array[1..2] of byte; i: byte; begin i := 3; a[i] := 1 end.";
    let checked = source("a.pas", past_the_end);
    checked.job().options("--compile-flag -Cr").run().verdict("exit").complains("error 201");
    source("a.pas", "begin getmem(int64(1) shl 47) end.").run().verdict("memory");
}
