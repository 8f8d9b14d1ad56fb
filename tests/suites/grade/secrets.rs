//! What belongs to a hidden case is absent while a visible one runs.

use crate::class::{Class, each};

/// Shows its jail's files, fails the visible case, and passes the hidden one.
const SPY: &str = "[ \"$1\" = hidden ] && exit 0; find . -type f | sort | xargs >&2; exit 1";

#[test]
fn files_that_only_a_hidden_command_names_are_absent() {
    let settings = "required = ['own.sh']\noverlay = ['checks', 'data', 'words.txt']\n\
        [[case]]\nname = 'open'\ncommand = 'sh checks/open.sh'\n\
        [[case]]\nname = 'shut'\ncommand = 'sh checks/shut.sh checks/common.sh words.txt'\nhidden = true\n\
        [[case]]\nname = 'hidden/1'\ncommand = 'cat in'\nfiles = ['data/1:in']";
    let class = Class::new(settings)
        .with("a/checks/open.sh", ". checks/common.sh; sh own.sh; echo $?; exit 1")
        .with("a/checks/shut.sh", "cat $1 $2 && sh own.sh hidden")
        .with("a/checks/common.sh", ":")
        .with("a/words.txt", "")
        .with("a/data/1", "x")
        .with("a/data/secret/2", "x")
        .with("spy.sh", SPY);
    let [spy] = class.marks(["spy.sh"]);
    assert_eq!(each(&spy, "verdict"), "exit accepted accepted");
    spy.has("cases.0.output", "1\n./checks/common.sh ./checks/open.sh ./own.sh");
}

#[test]
fn a_hidden_program_and_its_source_are_absent_and_never_quoted() {
    let settings = "required = ['own.c']\noverlay = ['Makefile', 'open.c', 'shut.c', 'shut.py']\nbuild = 'make'\n\
        case = [{name = 'open', command = './open'}, {name = 'shut', command = './shut && python3 shut.py', hidden = true}]";
    let class = Class::new(settings)
        .with("a/Makefile", "all: open shut\nopen shut: %: %.o own.o\n.SECONDARY:\n")
        .with("a/open.c", "int f(int);\nint main(void) { return f(0); }")
        .with("a/shut.c", "#include \"own.h\"\nint main(void) {\n    return f(271828);\n}")
        .with("a/shut.py", "print(314159)")
        .with("spy/own.c", "int system(const char *);\nint f(int x) { return x ? 0 : !system(\"ls | xargs >&2\"); }")
        .with("spy/own.h", "int f(int);")
        .with("quotes/own.c", "int f(void) { return 0; }")
        .with("quotes/own.h", "int f(void);")
        .with("includes/own.c", "#include \"shut.py\"")
        .with("includes/own.h", "");
    let [spy, quotes, includes] = class.marks(["spy", "quotes", "includes"]);
    spy.has("score", 1).has("cases.0.output", "Makefile open open.c open.o own.c own.h own.o");
    quotes.says("too many arguments").check(!quotes.message().contains("271828"), "no source");
    includes.says("shut.py: No such file");
}

#[test]
fn a_hidden_folder_is_absent_whatever_its_files_are_called() {
    let settings = "entry = 'calc.sh'\noverlay = ['secret', 'open']\n\
        case = [{name = 'open', args = ['open/calc.in'], output = '1'}, \
                {name = 'shut', args = ['secret/calc.in'], output = '2', hidden = true}]";
    let class = Class::new(settings).with("a/open/calc.in", "1").with("a/secret/calc.in", "2");
    let class = class.with("ada.sh", "cat $1").with("spy.sh", "cat */calc.in >&2");
    let [ada, spy] = class.marks(["ada.sh", "spy.sh"]);
    ada.has("score", 2);
    spy.has("cases.0.output", "1");
}

#[test]
fn a_visible_case_keeps_its_data_and_its_program() {
    let settings = "required = ['calc.c']\noverlay = ['checks', 'hidden']\nbuild = 'make calc'\n\
        case = [{name = 'open', command = 'sh checks/test_open.sh'}, \
                {name = 'shut', command = 'ls checks && ./calc < hidden/calc.txt', hidden = true}]";
    let class = Class::new(settings)
        .with(
            "a/checks/test_open.sh",
            "n=1; ./calc < checks/data/case$n.txt && [ $(ls checks | wc -l) = 2 ]",
        )
        .with("a/checks/test_shut.sh", "")
        .with("a/checks/data/case1.txt", "")
        .with("a/hidden/calc.txt", "")
        .with("ada.c", "int main(void) { return 0; }");
    assert_eq!(class.scores(["ada.c"]), [Some(2.0)]);
}
