//! Every sentence that tells a student what happened: the event, the limit, the likely cause.

use crate::text::{excerpt, quoted};
use crate::units::{format_size, format_time};
use crate::{Outcome, Verdict};

/// What a program was doing when its time ran out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    Busy,
    Idle,
    /// Idle, with its input open and empty.
    AwaitingInput,
}

pub fn ok() -> String {
    "The program finished normally.".into()
}

pub fn cancelled() -> String {
    "The run was cancelled.".into()
}

pub fn exit(code: u8) -> String {
    format!("The program exited with status {code}.")
}

pub fn wall_time(limit_ms: u64, activity: Activity) -> String {
    let cause = match activity {
        Activity::Busy => " (infinite loop?)",
        Activity::Idle => {
            ". It was mostly idle: asleep, or waiting for something that never came (deadlock?)"
        }
        Activity::AwaitingInput => {
            ". It was mostly idle, and may have been waiting for input that never came."
        }
    };
    format!("The program did not finish within {}{cause}", format_time(limit_ms))
}

pub fn cpu_time(limit_ms: u64) -> String {
    format!(
        "The program did not finish within {} of CPU time (infinite loop?)",
        format_time(limit_ms)
    )
}

/// `in_files` is how much of it was files that the program wrote.
pub fn memory(limit: u64, in_files: u64) -> String {
    let used = format!("The program used more than {} of memory.", format_size(limit));
    if in_files < limit / 4 {
        return used;
    }
    format!(
        "{used} The files that it writes count as memory, and it wrote {}.",
        format_size(in_files)
    )
}

pub fn pids(limit: u64) -> String {
    format!(
        "The program failed after it was refused a new process or thread: it may have only {limit} \
         at once (a loop that keeps starting them?)"
    )
}

pub fn disk(limit: u64, written: u64) -> String {
    if written < limit / 2 {
        return "The program failed with its disk full: it made too many files (a loop that keeps creating them?)".into();
    }
    format!(
        "The program failed with its disk full: it may write only {} of files (a loop that keeps writing?)",
        format_size(limit)
    )
}

pub fn workspace_growth(limit: u64) -> String {
    format!(
        "The program added more than {} of files to its workspace (a loop that keeps writing?)",
        format_size(limit)
    )
}

pub fn output(limit: u64) -> String {
    format!(
        "The program printed more than {} of output (a print inside an infinite loop?)",
        format_size(limit)
    )
}

/// `lines` is how many it was given.
pub fn input(lines: u64) -> String {
    let next = lines + 1;
    let suffix = match (next % 100, next % 10) {
        (11..=13, _) => "th",
        (_, 1) => "st",
        (_, 2) => "nd",
        (_, 3) => "rd",
        _ => "th",
    };
    let digits = next.to_string();
    let starts_with_vowel =
        digits.starts_with('8') || (digits.len() % 3 == 2 && ["11", "18"].contains(&&digits[..2]));
    let article = if starts_with_vowel { "an" } else { "a" };
    match lines {
        0 => "The program asked for input, but was given none.".into(),
        1 => "The program asked for a 2nd input, but was given only 1 line.".into(),
        _ => format!(
            "The program asked for {article} {next}{suffix} input, but was given only {lines} lines."
        ),
    }
}

pub fn forbidden(syscall: &str) -> String {
    format!(
        "The program was stopped because it made a system call that is forbidden here: {syscall}."
    )
}

/// In place of a capability's sentence, for a call that no ordinary user may make.
pub const ONLY_FOR_ROOT: &str = "It tried something that only root may do.";

/// Follows a failure's own sentence. `off` is the capability's, such as "Network access is turned off here."
pub fn turned_off(off: &str, syscall: &str) -> String {
    format!("{off} Its call to {syscall} was refused.")
}

pub fn stack_overflow(limit: u64) -> String {
    format!(
        "The program crashed, most likely with a stack overflow (SIGSEGV): it may use only {} of \
         stack (endless recursion?)",
        format_size(limit)
    )
}

/// `name` is the signal's, such as `SIGSEGV`.
pub fn signal(name: &str) -> String {
    let (event, cause) = match name {
        "SIGSEGV" => (
            "crashed with a segmentation fault",
            "it used memory that is not its own (a null or dangling pointer, an index out of range, or a huge local array?)",
        ),
        "SIGFPE" => {
            ("crashed with an arithmetic error", "most likely an integer division by zero.")
        }
        "SIGABRT" => (
            "aborted",
            "a failed assertion, an uncaught exception or a bad free. Its error output may say which.",
        ),
        "SIGBUS" => (
            "crashed with a bus error",
            "it used memory that has nothing behind it (a mapped file that is too short?)",
        ),
        "SIGILL" | "SIGTRAP" => (
            "crashed on an illegal instruction",
            "most likely undefined behaviour (a function that does not return its value?)",
        ),
        "SIGPIPE" => (
            "was ended by a broken pipe",
            "it wrote to a pipe or socket whose other end was closed.",
        ),
        "SIGALRM" => ("was ended by its own alarm", "a timer that it had set ran out."),
        _ => ("was ended by a signal", "it, or a process that it started, sent that signal."),
    };
    format!("The program {event} ({name}): {cause}")
}

pub fn not_found(command: &str) -> String {
    format!("The command {} was not found in the jail.", quoted(command))
}

pub fn no_interpreter(command: &str) -> String {
    format!(
        "The command {} exists, but the interpreter on its #! line was not found (a typo, or Windows line ends?)",
        quoted(command)
    )
}

pub fn unknown_format(command: &str) -> String {
    format!(
        "The command {} can't be executed: it is not a program for this machine, and has no #! line.",
        quoted(command)
    )
}

pub fn not_executable(command: &str, cause: &str) -> String {
    format!("The command {} can't be executed: {cause}.", quoted(command))
}

/// Follows a time-out's own sentence.
pub fn also_out_of_pids(limit: u64) -> String {
    format!(
        "It also tried to have more than {limit} processes and threads (a loop that keeps starting them?)"
    )
}

/// The runtime gave up before the kernel had to.
pub fn allocation_failed(limit: u64) -> String {
    format!(
        "The program ran out of memory: it asked for more than fits in {} (a huge array, or a \
         list that keeps growing?)",
        format_size(limit)
    )
}

/// A stack overflow that the runtime caught, at a depth of its own choosing.
pub fn recursion_too_deep() -> String {
    "The program crashed with a stack overflow: its calls were nested too deeply (endless recursion?)"
        .into()
}

/// Why there is no program, from the result of a compiler that failed.
pub fn compile(compiler: &Outcome) -> String {
    let limits = &compiler.limits;
    let stopped = |limit: String, cause: &str| format!("the compiler {limit} ({cause}?)");
    let endless = "an #include, macro or template that never ends";
    let why = match compiler.verdict {
        Verdict::Cancelled => return cancelled(),
        Verdict::WallTime => {
            stopped(format!("did not finish within {}", format_time(limits.wall_ms)), endless)
        }
        Verdict::CpuTime => {
            stopped(format!("did not finish within {}", format_time(limits.cpu_ms)), endless)
        }
        Verdict::Memory => {
            stopped(format!("used more than {} of memory", format_size(limits.memory)), endless)
        }
        Verdict::Disk => stopped(
            format!("wrote more than {} of files", format_size(limits.disk)),
            "a huge array with initial values",
        ),
        Verdict::Ok | Verdict::Exit => {
            "the compiler's messages say why. Start with the first error.".into()
        }
        other => format!("the compiler itself failed, with the verdict {}.", other.name()),
    };
    format!("The program did not compile: {why}")
}

/// From an interpreter that could not read the program. Any part may be empty.
pub fn syntax_error(file: &str, line: &str, cause: &str) -> String {
    let part = |lead: &str, text: &str| match text.trim().trim_end_matches('.') {
        "" => String::new(),
        text => format!("{lead}{}", excerpt(text, 200)),
    };
    let (file, line, cause) = (part(" in ", file), part(" at line ", line), part(": ", cause));
    format!("The program could not start, because of a syntax error{file}{line}{cause}.")
}

pub fn no_main_class() -> String {
    "The program compiled, but has nowhere to start: no class has a method \
     `public static void main(String[] args)`."
        .into()
}

pub fn too_many_compiled_files(limit: usize) -> String {
    format!(
        "The program compiled, but to more than {limit} files, or to files with too long names."
    )
}

pub fn no_program() -> String {
    "The compiler finished, but left no complete program to run (a flag that stops it early?)"
        .into()
}
