//! The kinds of class that are graded. Every program doubles a number.

use clap::ValueEnum;

#[derive(Clone, Copy, ValueEnum)]
pub enum Kind {
    Python,
    Modules,
    Numpy,
    Pandas,
    Pytest,
    C,
    Cpp,
    Java,
    Endless,
}

pub struct Course<'a> {
    pub name: &'static str,
    /// The ratio that grading should stay within.
    pub target: f64,
    /// The size at which the row takes under a minute on two cores.
    pub students: usize,
    pub file: &'static str,
    /// `STUDENT` stands for the student's number, so that no two submissions are alike.
    pub source: &'a str,
    /// The plain commands, in the submission's folder.
    pub compile: &'static [&'static str],
    pub run: &'static [&'static str],
    /// The language whose cache is built first.
    pub cache: Option<&'static str>,
    pub has_function_tests: bool,
    /// Whether one submission in twenty never ends.
    pub has_endless: bool,
}

/// It has the flags of profiles/languages/python.toml.
pub const PYTHON: Course = Course {
    name: "Python, no imports",
    target: 0.7,
    students: 120,
    file: "main.py",
    source: "student = STUDENT\nprint(2 * int(input()))\n",
    compile: &[],
    run: &["/usr/bin/python3", "-E", "-s", "-B", "-u", "main.py"],
    cache: None,
    has_function_tests: false,
    has_endless: false,
};
pub const ENDLESS: &str = "student = STUDENT\nwhile True:\n    pass\n";

const MODULES: &str = r#"import collections, json, math, random, re
student = STUDENT
counts = collections.Counter(re.findall(r"\d+", input()))
print(json.dumps(math.floor(2 * int(random.choice(list(counts))))))
"#;
const NUMPY: &str =
    "import numpy as np\nstudent = STUDENT\nprint(np.full(2, int(input())).sum())\n";
const PANDAS: &str = r#"import pandas as pd
student = STUDENT
print(pd.DataFrame({"n": [int(input())] * 2})["n"].sum())
"#;
const FUNCTION: &str = "student = STUDENT\ndef double(n):\n    return 2 * n\n";
const C: &str = r#"#include <stdio.h>
int student = STUDENT;
int main(void) { int n; if (scanf("%d", &n) == 1) printf("%d\n", 2 * n); }
"#;
const CPP: &str = r#"#include <bits/stdc++.h>
int student = STUDENT;
int main() { int n; std::cin >> n; std::cout << 2 * n << "\n"; }
"#;
const JAVA: &str = r#"import java.util.Scanner;
public class Main {
    static int student = STUDENT;
    public static void main(String[] arguments) {
        System.out.println(2 * new Scanner(System.in).nextInt());
    }
}
"#;

impl Kind {
    pub fn course(self) -> Course<'static> {
        let like =
            |name, target, students, source| Course { name, target, students, source, ..PYTHON };
        match self {
            Self::Python => PYTHON,
            Self::Modules => like("Python, a few standard modules", 0.45, 64, MODULES),
            Self::Numpy => like("numpy", 0.25, 32, NUMPY),
            Self::Pandas => like("pandas", 0.2, 16, PANDAS),
            Self::Pytest => Course {
                run: &["/usr/bin/python3", "-s", "-B", "-m", "pytest", "-q", "-pno:cacheprovider"],
                has_function_tests: true,
                ..like("pytest function tests", 0.6, 64, FUNCTION)
            },
            Self::C => Course {
                file: "main.c",
                compile: &["gcc", "-o", "main", "main.c", "-O2", "-std=gnu17", "-lm"],
                run: &["./main"],
                ..like("C, compiled and run", 1.8, 200, C)
            },
            Self::Cpp => Course {
                file: "main.cpp",
                compile: &["g++", "-o", "main", "main.cpp", "-O2", "-std=gnu++20"],
                run: &["./main"],
                cache: Some("cpp"),
                ..like("C++ with `bits/stdc++.h`", 0.9, 16, CPP)
            },
            Self::Java => Course {
                file: "Main.java",
                compile: &["javac", "Main.java"],
                run: &["java", "-cp", ".", "Main"],
                cache: Some("java"),
                ..like("Java", 0.9, 16, JAVA)
            },
            Self::Endless => Course {
                has_endless: true,
                ..like("Python with 5% that never end", 1.25, 80, PYTHON.source)
            },
        }
    }
}
