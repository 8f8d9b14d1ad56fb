//! Jobe's languages: their commands and defaults.

use std::sync::LazyLock;

use regex_lite::Regex;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Language {
    /// Jobe's name for it, which is also a name or alias of a shipped language.
    pub id: &'static str,
    pub extension: &'static str,
    /// The program whose absence means that the language is not installed.
    pub tool: &'static str,
    pub compile: Option<Command>,
    /// Whether the run needs the files that `compile` wrote.
    pub is_compiled: bool,
    pub run: Command,
    /// The default `memorylimit`.
    pub memory_mb: u16,
}

/// A line for `sh -c`, and the default for its `{flags}`.
pub type Command = (&'static str, &'static str);

/// In the order of their ids.
pub const ALL: [Language; 8] = [C, CPP, JAVA, NODEJS, OCTAVE, PASCAL, PHP, PYTHON3];

pub const C: Language = Language {
    id: "c",
    extension: "c",
    tool: "gcc",
    compile: Some(("gcc {flags} -o {file}.exe {file} {link}", "-Wall -Werror -std=c99 -x c")),
    is_compiled: true,
    run: ("./{file}.exe {flags}", ""),
    memory_mb: 400,
};

const CPP: Language = Language {
    id: "cpp",
    extension: "cpp",
    tool: "g++",
    compile: Some(("g++ {flags} -o {file}.exe {file} {link}", "-Wall -Werror")),
    ..C
};

pub const JAVA: Language = Language {
    id: "java",
    extension: "java",
    tool: "javac",
    compile: Some(("javac {javac_tuning} {flags} {file}", "")),
    run: ("java {java_tuning} {flags} {class}", "-Xrs -Xss8m -Xmx200m"),
    ..C
};

const NODEJS: Language = Language {
    id: "nodejs",
    extension: "js",
    tool: "node",
    compile: None,
    is_compiled: false,
    run: ("node {flags} {file}", "--use_strict"),
    // V8 reserves more than the usual 400 before it runs anything.
    memory_mb: 1000,
};

pub const OCTAVE: Language = Language {
    id: "octave",
    extension: "m",
    tool: "octave",
    run: ("octave {flags} {file}", "--norc --no-window-system --silent -H"),
    memory_mb: 500,
    ..NODEJS
};

pub const PASCAL: Language = Language {
    id: "pascal",
    extension: "pas",
    tool: "fpc",
    compile: Some(("fpc {flags} -Fe{file}.err -o{file}.exe {file}", "-vew -Se")),
    ..C
};

pub const PHP: Language = Language {
    id: "php",
    extension: "php",
    tool: "php",
    compile: Some(("php -l {file}", "")),
    is_compiled: false,
    run: ("php {flags} {file}", "--no-php-ini"),
    ..C
};

const PYTHON3: Language = Language {
    id: "python3",
    extension: "py",
    tool: "python3",
    // The first check is much faster than `py_compile`, and passes only where that would be silent.
    compile: Some((
        "{ python3 -I -S -W error -c \
         'import sys; compile(open(sys.argv[1], \"rb\", 0).read(), sys.argv[1], \"exec\")' \
         {file}; } 2>/dev/null || python3 -m py_compile {file}",
        "",
    )),
    run: ("python3 {flags} {file}", "-BE"),
    ..NODEJS
};

impl Language {
    pub fn named(id: &str) -> Option<Self> {
        ALL.into_iter().find(|language| language.id.eq_ignore_ascii_case(id))
    }

    pub fn default_file_name(self, source: &str) -> String {
        let class = (self == JAVA).then(|| main_class(source)).flatten();
        format!("{}.{}", class.unwrap_or("prog"), self.extension)
    }
}

/// Like Jobe, it reads the raw text, comments and all, and wants exactly one match.
fn main_class(source: &str) -> Option<&str> {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        let class = r"\bpublic\s+class\s+(\w+)[^{]*\{";
        let main = r"(?:public\s+static|static\s+public)\s+void\s+main\s*\(\s*String";
        Regex::new(&format!("(?s){class}.*?{main}")).expect("the pattern is valid")
    });
    let mut classes = PATTERN.captures_iter(source).filter_map(|found| found.get(1));
    classes.next().filter(|_| classes.next().is_none()).map(|class| class.as_str())
}
