//! Jobe's languages: their commands and defaults.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::parameters::Parameters;

/// Succeeds only where `py_compile` would be silent, in a fraction of its time.
const QUICK_PYTHON_CHECK: &str = "python3 -I -S -W error -c \
    'import sys; compile(open(sys.argv[1], \"rb\", 0).read(), sys.argv[1], \"exec\")'";
/// A short run ends before a better collector would pay.
const QUICK_JAVA: &str = "-XX:+UseSerialGC -XX:-UsePerfData";
const QUICK_JAVAC: &str = "-J-XX:+UseSerialGC -J-XX:-UsePerfData -J-XX:TieredStopAtLevel=1";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Language {
    C,
    Cpp,
    Java,
    Nodejs,
    Octave,
    Pascal,
    Php,
    Python3,
}

pub struct Facts {
    pub id: &'static str,
    extension: &'static str,
    /// The program whose absence means that the language is not installed.
    pub tool: &'static str,
    pub version_option: &'static str,
    /// A program that prints `hello`.
    pub hello: &'static str,
}

impl Language {
    /// In the order of their ids.
    pub const ALL: [Self; 8] = [
        Self::C,
        Self::Cpp,
        Self::Java,
        Self::Nodejs,
        Self::Octave,
        Self::Pascal,
        Self::Php,
        Self::Python3,
    ];

    pub fn named(id: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|language| language.facts().id.eq_ignore_ascii_case(id))
    }

    pub fn facts(self) -> Facts {
        let c = "#include <stdio.h>\nint main(void) { puts(\"hello\"); }";
        let cpp = "#include <cstdio>\nint main() { std::puts(\"hello\"); }";
        let java = "class prog { public static void main(String[] a) { \
                    System.out.println(\"hello\"); } }";
        let (id, extension, tool, version_option, hello) = match self {
            Self::C => ("c", "c", "gcc", "-dumpfullversion", c),
            Self::Cpp => ("cpp", "cpp", "g++", "-dumpfullversion", cpp),
            Self::Java => ("java", "java", "javac", "-version", java),
            Self::Nodejs => ("nodejs", "js", "node", "--version", "console.log('hello')"),
            Self::Octave => ("octave", "m", "octave", "--version", "disp('hello')"),
            Self::Pascal => ("pascal", "pas", "fpc", "-iV", "begin writeln('hello') end."),
            Self::Php => ("php", "php", "php", "--version", "<?php echo \"hello\\n\";"),
            Self::Python3 => ("python3", "py", "python3", "--version", "print('hello')"),
        };
        Facts { id, extension, tool, version_option, hello }
    }

    pub fn default_file_name(self, source: &str) -> String {
        let class = (self == Self::Java).then(|| main_class(source)).flatten();
        format!("{}.{}", class.unwrap_or("prog"), self.facts().extension)
    }

    /// Whether the run needs what the compile step wrote.
    pub fn is_compiled(self) -> bool {
        matches!(self, Self::C | Self::Cpp | Self::Java | Self::Pascal)
    }

    /// For `sh -c`. `javac_archive` holds javac's classes, already parsed.
    pub fn compile_command(
        self,
        file: &str,
        given: &Parameters,
        javac_archive: Option<&str>,
    ) -> Option<String> {
        let flags = |default| given.compileargs.as_deref().unwrap_or(default);
        let link = format!("-o {file}.exe {file} {}", given.linkargs);
        Some(match self {
            Self::C => format!("gcc {} {link}", flags("-Wall -Werror -std=c99 -x c")),
            Self::Cpp => format!("g++ {} {link}", flags("-Wall -Werror")),
            // The author's own options for the JVM might clash with ours.
            Self::Java if flags("").contains("-J") => format!("javac {} {file}", flags("")),
            Self::Java => {
                let archive = javac_archive
                    .map(|path| format!("-J-XX:SharedArchiveFile={path} '-J-Xlog:cds*=off'"));
                format!("javac {QUICK_JAVAC} {} {} {file}", archive.unwrap_or_default(), flags(""))
            }
            Self::Nodejs | Self::Octave => return None,
            Self::Pascal => format!("fpc {} -Fe{file}.err -o{file}.exe {file}", flags("-vew -Se")),
            Self::Php => format!("php -l {file}"),
            Self::Python3 => format!(
                "{{ {QUICK_PYTHON_CHECK} {file}; }} 2>/dev/null || python3 -m py_compile {file}"
            ),
        })
    }

    /// For `sh -c`.
    pub fn run_command(self, file: &str, given: &Parameters) -> String {
        let flags = |default| given.interpreterargs.as_deref().unwrap_or(default);
        let interpret = |default| format!("{} {} {file}", self.facts().tool, flags(default));
        let start = match self {
            Self::C | Self::Cpp | Self::Pascal => format!("./{file}.exe {}", flags("")),
            Self::Java => {
                let stem = file.split('.').next().unwrap_or(file);
                let class = given.main_class.as_deref().unwrap_or(stem);
                let flags = flags("-Xrs -Xss8m -Xmx200m");
                let may_clash = flags.contains("-XX") || flags.contains('@');
                format!("java {} {flags} {class}", if may_clash { "" } else { QUICK_JAVA })
            }
            Self::Nodejs => interpret("--use_strict"),
            Self::Octave => interpret("--norc --no-window-system --silent -H"),
            Self::Php => interpret("--no-php-ini"),
            Self::Python3 => interpret("-BE"),
        };
        format!("{start} {}", given.runargs)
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
