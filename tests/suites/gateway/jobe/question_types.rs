//! CodeRunner's built-in question types: their file names and limits, with templates of their kind.

use jaild_tests::{Folder, Value, execute, json};

use super::{RunResult, coderunner};

/// A template prints this between tests, and CodeRunner splits the output there.
const SPLITTER: &str = "#<ab@17943918#@>#";

/// A run as CodeRunner posts it. `SPLIT` in the program stands for the splitter.
fn question(language: &str, program: &str, parameters: Value) -> Value {
    json!({
        "language_id": language,
        "sourcecode": program.replace("SPLIT", SPLITTER),
        "sourcefilename": format!("__tester__.{language}"),
        "input": "",
        "file_list": [],
        "parameters": parameters,
        "jobeserver": "jobe.example.edu",
    })
}

fn with(mut question: Value, field: &str, value: &str) -> Value {
    question[field] = value.into();
    question
}

#[track_caller]
fn ask(question: Value) -> RunResult {
    coderunner().run(&question)
}

/// The output of a template that has run these tests in one go.
fn tests(outputs: &[&str]) -> String {
    outputs.join(&format!("\n{SPLITTER}\n")) + "\n"
}

fn with_maths() -> Value {
    json!({"linkargs": ["-lm"]})
}

fn c_function(answer: &str) -> Value {
    let program = format!(
        r#"#include <math.h>
        #include <stdio.h>
        #include <stdlib.h>
        {answer}
        int main(void) {{
            {{ printf("%.1f\n", root(9)); }}
            puts("SPLIT"); fflush(stdout);
            {{ printf("%.1f\n", root(0)); }}
        }}"#
    );
    question("c", &program, with_maths())
}

#[test]
fn c_function_is_right_or_has_a_warning_or_crashes_in_its_second_test() {
    ask(c_function("double root(double x) { return sqrt(x); }")).prints(&tests(&["3.0", "0.0"]));
    ask(c_function("double root(double x) { int unused; return x; }"))
        .does_not_compile("__tester__.c:4");
    let crashed = ask(c_function("double root(double x) { if (!x) abort(); return sqrt(x); }"));
    crashed.fails("Abort");
    assert_eq!(crashed.stdout, format!("3.0\n{SPLITTER}\n"));
}

#[test]
fn c_program_and_cpp_program_read_a_tests_input() {
    let c = r#"#include <math.h>
        #include <stdio.h>
        int main(void) { double x; while (scanf("%lf", &x) == 1) printf("%g\n", cbrt(x)); }"#;
    for language in ["c", "cpp"] {
        ask(with(question(language, c, with_maths()), "input", "8 27\n")).prints("2\n3\n");
    }
}

#[test]
fn cpp_function() {
    let program = r#"#include <iostream>
        using namespace std;
        string twice(string word) { return word + word; }
        int main() { cout << twice("é") << "\nSPLIT" << endl << twice("ab") << endl; }"#;
    ask(question("cpp", program, with_maths())).prints(&tests(&["éé", "abab"]));
}

fn java(class: &str, program: &str) -> Value {
    let question = question("java", program, json!({"memorylimit": 2000}));
    with(question, "sourcefilename", &format!("{class}.java"))
}

#[test]
fn java_class_and_java_method() {
    let program = r#"class Counter { int count; int next() { return ++count; } }
        public class __tester__ {
            String shout(String word) { return word.toUpperCase(); }
            public static void main(String[] arguments) {
                System.out.println(new Counter().next());
                System.out.println("SPLIT");
                System.out.println(new __tester__().shout("é"));
            }
        }"#;
    ask(java("__tester__", program)).prints(&tests(&["1", "É"]));
}

#[test]
fn java_program_needs_a_public_class() {
    let program = "public class Sum { public static void main(String[] arguments) {
        var in = new java.util.Scanner(System.in);
        System.out.println(in.nextInt() + in.nextInt()); } }";
    ask(with(java("Sum", program), "input", "1 2\n")).prints("3\n");
    ask(java("NO_PUBLIC_CLASS_FOUND", "class Sum {}")).fails("NO_PUBLIC_CLASS_FOUND");
}

#[test]
fn nodejs() {
    let node = |answer: &str| {
        let program =
            format!("{answer}\nconsole.log(sqr(3)); console.log('SPLIT'); console.log(sqr(-1));");
        let question = question("nodejs", &program, json!({"memorylimit": 1000}));
        ask(with(question, "sourcefilename", "__tester__.js"))
    };
    node("function sqr(n) { return n * n; }").prints(&tests(&["9", "1"]));
    node("function sqr(n) { return nothing; }").fails("ReferenceError");
}

#[test]
fn php() {
    let php = |body: &str| {
        let program = format!(
            "<?php function sqr($n) {{ {body} }}\necho sqr(3), \"\\nSPLIT\\n\", sqr(4), \"\\n\";"
        );
        ask(question("php", &program, json!({"memorylimit": 500_000})))
    };
    php("return $n * $n;").prints(&tests(&["9", "16"]));
    php("return $n *;").does_not_compile("syntax error");
}

#[test]
fn octave_function() {
    let octave = |body: &str| {
        let program = format!(
            "1;\nfunction y = sqr(x)\n {body}\nend\ndisp(sqr(3));\ndisp('SPLIT');\ndisp(sum(sqr(eye(200) * ones(200, 1))));\n"
        );
        let question = question("octave", &program, json!({"memorylimit": 1000, "cputime": 3}));
        ask(with(question, "sourcefilename", "prog"))
    };
    octave("y = x .* x;").prints(&tests(&["9", "200"]));
    octave("y = nothing;").fails("'nothing' undefined");
}

#[test]
fn pascal_function_and_pascal_program() {
    let pascal = |program: &str| with(question("pascal", program, json!([])), "input", "4\n");
    let function = "program tester;
        function twice(n: integer): integer; begin twice := 2 * n end;
        begin writeln(twice(1)); writeln('SPLIT'); writeln(twice(-2)) end.";
    ask(pascal(function)).prints(&tests(&["2", "-4"]));
    ask(pascal("var n: integer; begin readln(n); writeln(sqr(n)) end.")).prints("16\n");
    ask(pascal("begin writeln(nothing) end.")).does_not_compile("nothing");
}

fn python(program: &str) -> Value {
    question("python3", program, json!([]))
}

#[test]
fn python3_is_right_or_wrongly_indented_or_raises() {
    let run = |body: &str| {
        ask(python(&format!("def sqr(n):\n{body}\nprint(sqr(3))\nprint('SPLIT')\nprint(sqr(0))\n")))
    };
    run(" return n * n").prints(&tests(&["9", "0"]));
    run("return n * n").does_not_compile("IndentationError");
    let raised = run(" return n ** 3 // n");
    raised.fails("ZeroDivisionError");
    raised.fails("__tester__.python3\", line 2");
    assert_eq!(raised.stdout, format!("9\n{SPLITTER}\n"));
}

#[test]
fn python3_w_input_echoes_what_it_reads() {
    let program = "import builtins
def input(prompt=''):
    line = builtins.input(prompt)
    print(line)
    return line
print('Hello', input('Name? '))";
    ask(with(python(program), "input", "Zoë\n")).prints("Name? Zoë\nHello Zoë\n");
}

#[test]
fn a_graph_type_reads_the_drawing_and_a_template_grader_prints_its_mark() {
    let program = r#"import json
drawn = json.loads("""{"nodes": [["A", false], ["B", false]], "edges": [[0, 1, "é"]]}""")
start, end, label = drawn["edges"][0]
print(json.dumps({"fraction": 1, "got": drawn["nodes"][start][0] + label + drawn["nodes"][end][0]}))"#;
    ask(python(program)).prints("{\"fraction\": 1, \"got\": \"A\\u00e9B\"}\n");
}

#[test]
fn python2_is_refused_in_words_that_coderunner_shows() {
    let refusal = coderunner().post(&question("python2", "print 1", json!([])));
    assert_eq!(refusal.json(400), "Language 'python2' is not known");
}

#[test]
fn sql_changes_a_copy_of_the_one_database_in_its_folder() {
    let folder = Folder::default();
    let mut sqlite = std::process::Command::new("sqlite3");
    let fill = "create table pets (name); insert into pets values ('Rex'), ('Tom')";
    execute(sqlite.args([&folder.path("pets.db"), fill])).exits(0);
    let database = std::fs::read(folder.path("pets.db")).unwrap();
    let program = r#"import os, shutil, subprocess
[database] = [name for name in os.listdir() if name.endswith('.db')]
def test(statements):
    shutil.copyfile(database, 'working')
    subprocess.run(['sqlite3', 'working'], input=statements, text=True, check=True)
test("delete from pets where name = 'Rex'; select * from pets;")
print('SPLIT', flush=True)
test('select count(*) from pets;')"#;
    let question = question("python3", program, json!({"memorylimit": 500}));
    coderunner().run_with(&question, &[("pets.db", &database)]).prints(&tests(&["Tom", "2"]));
}

/// Writes the answer to `file`, and runs each command. The last one inherits the test's input.
#[track_caller]
fn multilanguage(file: &str, answer: &str, commands: &[&str]) {
    let (file, answer, commands) = (json!(file), json!(answer), json!(commands));
    let program = format!(
        "import subprocess
with open({file}, 'w') as source:
    source.write({answer})
for command in {commands}:
    without_path = {{'GOCACHE': '/tmp/go-cache'}} if command.startswith('go ') else None
    subprocess.run(command.split(), env=without_path, check=True)"
    );
    let limits = json!({"memorylimit": 16000, "numprocs": 50, "cputime": 20});
    ask(with(question("python3", &program, limits), "input", "7\n")).prints("49");
}

#[test]
fn multilanguage_compiles_c_and_cpp() {
    let answer =
        "#include <stdio.h>\nint main(void) { int n; scanf(\"%d\", &n); printf(\"%d\", n * n); }";
    multilanguage("a.c", answer, &["gcc -std=c99 -Wall -Werror -o a a.c -lm", "./a"]);
    multilanguage("a.cpp", answer, &["g++ -Wall -Werror -o a a.cpp", "./a"]);
}

#[test]
fn multilanguage_compiles_java() {
    let answer = "public class A { public static void main(String[] arguments) {
        int n = new java.util.Scanner(System.in).nextInt(); System.out.print(n * n); } }";
    let commands = ["javac -J-Xss64m -J-Xmx4g A.java", "java -Xss16m -Xmx500m A"];
    multilanguage("A.java", answer, &commands);
}

#[test]
fn multilanguage_compiles_go() {
    let answer =
        "package main\nimport \"fmt\"\nfunc main() { var n int; fmt.Scan(&n); fmt.Print(n * n) }";
    multilanguage("a.go", answer, &["go build a.go", "./a"]);
}

#[test]
fn multilanguage_starts_interpreters() {
    for (tool, answer) in [
        ("python3", "print(int(input()) ** 2, end='')"),
        ("perl", "print <STDIN> ** 2"),
        ("ruby", "print gets.to_i ** 2"),
        ("php", "<?php echo (int) fgets(STDIN) ** 2;"),
        ("node", "process.stdout.write(`${require('fs').readFileSync(0) ** 2}`)"),
    ] {
        multilanguage("answer", answer, &[&format!("{tool} answer")]);
    }
}

#[test]
fn a_template_checks_the_style_with_pylint_and_the_courses_settings() {
    let program = "import subprocess
with open('answer.py', 'w') as source:
    source.write('import os\\n')
subprocess.run(['pylint', '--score=no', '--msg-template={symbol}', 'answer.py'])";
    let settings = b"[MESSAGES CONTROL]\ndisable=missing-module-docstring\n";
    coderunner()
        .run_with(&question("python3", program, json!({"cputime": 20})), &[("pylintrc", settings)])
        .prints("************* Module answer\nunused-import\n");
}

#[test]
fn pylint_prints_no_score_unless_the_question_asks_for_one() {
    let program = "import os, subprocess
with open('source.py', 'w') as source:
    source.write('\"\"\"Nothing to complain of.\"\"\"\\nprint(1)\\n')
def scores(*options, **env):
    return b'rated at' in subprocess.check_output(['pylint', *options, 'source.py'], env=env)
moved = dict(os.environ, HOME=os.getcwd())
print(scores(**moved), scores(HOME=os.environ['HOME']), scores('--score=y', **moved))
with open('.pylintrc', 'w') as settings:
    settings.write('[REPORTS]\\nscore=yes\\n')
print(scores(**moved))";
    ask(question("python3", program, json!({"cputime": 60}))).prints("False False True\nTrue\n");
}

#[test]
fn a_template_plots_and_works_in_parallel_within_the_default_limits() {
    let program = "import asyncio, multiprocessing, matplotlib.pyplot as plot
asyncio.run(asyncio.sleep(0))
with multiprocessing.Pool(2) as pool:
    plot.plot(pool.map(abs, [-1, 2]))
plot.savefig('plot.png')
print(open('plot.png', 'rb').read(4))";
    ask(question("python3", program, json!({"cputime": 20}))).prints("b'\\x89PNG'\n");
}
