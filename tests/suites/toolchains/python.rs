//! Python as a student knows it from their own machine, both warm and cold.

use jaild_tests::*;

use crate::both_ways::BothWays;
use crate::submission::{Submission, source};

impl Submission {
    #[track_caller]
    fn run_both_ways(&self) -> Run {
        BothWays::new().run(|| self.job())
    }
}

#[test]
fn it_imports_its_siblings_and_ignores_the_environment() {
    let main = "import sys, shapes, UTIL, pkg.inner\n\
                print(__name__, sys.argv, '/work/planted' in sys.path, sys.flags.no_user_site)";
    let submission = source("hw/main.py", main)
        .and("hw/shapes.py", "")
        .and("hw/UTIL.PY", "")
        .and("hw/pkg/inner.py", "");
    let job = || submission.with_arguments(&["-c", "x"]);
    for run in [BothWays::new().run(job), job().options("--env PYTHONPATH=/work/planted").run()] {
        run.ok().prints("__main__ ['main.py', '-c', 'x'] False 1\n");
    }
}

#[test]
fn a_traceback_holds_only_the_students_own_frames() {
    let run = source("main.py", "def f():\n    return 1 / 0\nf()\n").run_both_ways();
    run.verdict("exit").exits(1).complains("main.py\", line 2, in f").complains("ZeroDivision");
    run.check(run.err().matches("File \"").count() == 2, "two frames");
}

#[test]
fn a_syntax_error_is_explained_and_one_at_run_time_is_not_mistaken_for_it() {
    let run = source("main.py", "print('a')\nif True):\n    pass\n").run_both_ways();
    run.verdict("compile").exits(1).prints("").complains("if True");
    run.says("syntax error in main.py at line 2: unmatched ')'.");
    source("main.py", "if True:\npass\n").run_both_ways().verdict("compile").says("indented block");
    source("main.py", "eval('1 +')").run_both_ways().verdict("exit").complains("SyntaxError");
    source("a.js", "JSON.parse('{')").run().verdict("exit").complains("SyntaxError");
}

#[test]
fn a_memory_error_that_it_handled_is_not_the_verdict() {
    let main = "try:\n    bytes(1 << 46)\nexcept MemoryError:\n    raise ValueError('big')";
    source("main.py", main).run_both_ways().verdict("exit").complains("MemoryError");
}

#[test]
fn data_named_beside_the_sources_arrives_untouched() {
    let submission =
        source("main.py", "print(open('a.csv', 'rb').read())").and("a.csv", b"\xe9\r\n");
    submission.run_both_ways().ok().prints("b'\\xe9\\r\\n'\n");
}

#[test]
fn a_declared_encoding_is_believed_unless_it_is_wrong() {
    source("a.py", b"# coding: koi8-r\nprint('\xc4\xc1')").run_both_ways().ok().prints("да\n");
    source("a.py", b"# -*- coding: utf-8 -*-\nprint('\xe9')").run_both_ways().ok().prints("é\n");
}

#[test]
fn a_process_pool_of_its_own_functions_works() {
    let main = "import multiprocessing as m\ndef f(x): return x * x\n\
                if __name__ == '__main__':\n    print(m.get_context('spawn').Pool().map(f, [2, 3]))";
    source("main.py", main).run_both_ways().ok().prints("[4, 9]\n").has("denied", json!([]));
}
