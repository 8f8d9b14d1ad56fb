//! Sources as students save and name them.

use crate::submission::source;

/// An extension, a program that prints `é`, and a line that is an error. `%` is a comment's text.
const PROGRAMS: [(&str, &str, &str); 17] = [
    ("py", "# %\nprint('é')\n", "x = = 1"),
    ("sh", "# %\nif true; then echo é; fi\n", "fi"),
    ("js", "// %\nconsole.log('é')\n", "x = = 1"),
    ("rb", "# %\nputs 'é'\n", "x = = 1"),
    ("m", "# %\ndisp('é')\n", "x = = 1"),
    ("r", "# %\ncat('é\\n')\n", "x = = 1"),
    ("sql", "-- %\nSELECT 'é';\n", "oops;"),
    ("ts", "// %\nconsole.log('é' as string)\n", "x = = 1"),
    ("hs", "-- %\nmain = putStrLn \"é\"\n", "x = = 1"),
    ("cs", "// %\nclass A { static void Main() { System.Console.WriteLine(\"é\"); } }\n", "oops;"),
    ("pas", "// %\nbegin writeln('é') end.\n", "oops;"),
    ("php", "<?php // %\necho \"é\\n\";\n", "$x = = 1;"),
    ("c", "#include <stdio.h> // %\nint main(void) { int new = puts(\"é\"); }\n", "oops"),
    ("cpp", "#include <cstdio> // %\nint main() { std::puts(\"é\"); }\n", "oops;"),
    ("rs", "// %\nfn main() { println!(\"é\"); }\n", "oops;"),
    (
        "go",
        "package main // %\nimport \"os\"; func main() { os.Stdout.WriteString(\"é\\n\") }\n",
        "oops",
    ),
    (
        "java",
        "// %\npublic class Main { public static void main(String[] a) { System.out.println(\"é\"); } }\n",
        "oops;",
    ),
];

fn latin_1(text: &str) -> Vec<u8> {
    text.chars().map(|c| u8::try_from(c).unwrap()).collect()
}

fn utf_16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn utf_16_with_crlf_under_a_name_like_an_option() {
    for (extension, program, _) in PROGRAMS {
        let name = format!("-my hw (1) [$x;'é'].{}", extension.to_uppercase());
        let run = source(&name, utf_16(&program.replace('\n', "\r\n"))).run();
        run.ok().prints("é\n").check(run.stderr.is_empty(), "no warning");
    }
}

#[test]
fn latin_1_under_a_name_like_a_file_of_options() {
    for (extension, program, _) in PROGRAMS {
        let submission =
            source(&format!("@a.{extension}"), latin_1(&program.replace('%', "Müller")))
                .beside(&format!("a.{extension}"), "--no-such-option");
        let run = submission.job().option("--file", &format!("a.{extension}")).run();
        // Where a string is bytes, they stay the student's own.
        let is_bytes = ["sh", "php", "c", "cpp", "pas"].contains(&extension);
        run.ok().prints(if is_bytes { latin_1("é\n") } else { "é\n".into() });
    }
}

#[test]
fn an_error_names_the_students_file_and_line_in_spite_of_a_bom() {
    for (extension, program, error) in PROGRAMS {
        let name = format!("my hw_test.{extension}");
        // Pascal reads nothing after its last `end.`
        let program = program.replace(" end.", ";");
        let text = format!("\u{feff}{program}{error}\n").replace('\n', "\r\n");
        let run = source(&name, text).run();
        let place = match extension {
            "py" => format!("{name}\", line 3"),
            "sh" => format!("{name}: line 3"),
            "m" => format!("line 3 of file /work/{name}"),
            "sql" => "near line 3".into(),
            "ts" | "cs" => format!("{name}(3,"),
            "php" => format!("{name} on line 3"),
            _ => format!("{name}:3"),
        };
        run.complains(&place).check(!run.err().contains("jaild-source"), "no stand-in's name");
        // bash and SQLite have run the lines before the error.
        run.verdict(if ["sh", "sql"].contains(&extension) { "exit" } else { "compile" });
    }
}

#[test]
fn a_failed_assertion_names_the_students_file() {
    let submission = source("HW \"1\".C", "#include \"a.h\"\nint main(void) { assert(0); }")
        .and("a.h", utf_16("#include <assert.h>\r\n"));
    submission.run().verdict("signal").complains("HW _1_.C:2");
}
