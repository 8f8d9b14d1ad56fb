//! `prompts = "ignore"`.

use jaild_tests::{BusyHost, execute};

use crate::class::{Class, each, mark_of};

const IGNORE: &str = "prompts = 'ignore'\n";

/// Each reads a count, and doubles that many numbers.
const DOUBLERS: [(&str, &str); 7] = [
    (
        "scanf.c",
        r#"#include <stdio.h>
        int main(void) { int n, x; printf("How many? "); scanf("%d", &n); fputs("noise", stderr);
            while (n--) { printf("%d more: ", n); scanf("%d", &x); printf("%d\n", 2 * x); } }"#,
    ),
    (
        "Scan.java",
        r#"public class Scan { public static void main(String[] a) {
            var in = new java.util.Scanner(System.in); System.out.print("n: ");
            for (int n = in.nextInt(); n > 0; n--) { System.out.print("x: "); System.out.println(2 * in.nextInt()); } } }"#,
    ),
    ("input.py", "for _ in range(int(input('n? '))): print(2 * int(input('x? ')))"),
    ("at_once.py", "import sys\nprint('All: ', end='')\nfor x in sys.stdin.read().split()[1:]: print(2 * int(x))"),
    (
        "ask.js",
        "const io = require('readline/promises').createInterface(process.stdin, process.stdout);
        (async () => { for (let n = +await io.question('n? '); n--;) console.log(2 * await io.question('x? ')); io.close(); })()",
    ),
    ("gets.rb", "print 'n? '; gets.to_i.times { print 'x? '; puts 2 * gets.to_i }"),
    ("piped.sh", "{ printf 'n? '; read n; while printf 'x? '; read x; do echo $((2 * x)); done; } | cat"),
];

#[test]
fn prompts_are_left_out_in_every_language_on_a_busy_host() {
    let class = Class::new(IGNORE).case("1", "3\n1\n2\n3\n", "2\n4\n6\n").case("2", "1\n4\n", "8");
    DOUBLERS.iter().for_each(|(name, text)| class.write(name, text));
    let (host, names) = (BusyHost::start("", 1), DOUBLERS.map(|(name, _)| name));
    let words = format!("--format json {}", names.join(" "));
    let run = execute(&mut class.command(&host.daemon, &words));
    for name in names {
        mark_of(run.exits(0), name).verdict("accepted");
    }
    class.write("a/assignment.toml", "");
    assert_eq!(class.scores(["input.py"]), [Some(0.0)]);
}

#[test]
fn only_the_line_of_a_wait_is_left_out() {
    let class = Class::new(IGNORE).case("1", "3\n", "6\n");
    let [cheat, own_line, pauses, polls] = class
        .with("cheat.py", "input('6')")
        .with("own_line.py", "print('Number:')\nprint(2 * int(input()))")
        .with("pauses.sh", "printf 'n? '; read n; printf $((2 * n)); read pause || :")
        .with(
            "polls.py",
            "import select\nif select.select([0], [], [], 0)[0]: print(2 * int(input()))",
        )
        .marks(["cheat.py", "own_line.py", "pauses.sh", "polls.py"]);
    assert!(each(cheat.has("score", 0), "message").contains("counts as a prompt"), "{cheat}");
    assert!(each(own_line.has("score", 0), "message").contains("print no newline"), "{own_line}");
    pauses.verdict("accepted");
    polls.verdict("accepted");
}

#[test]
fn values_may_share_a_line_and_inputs_may_be_large() {
    let numbers =
        |factor, gap| String::from_iter((0..5000).map(|it| format!("{}{gap}", it * factor)));
    let class = Class::new("prompts = 'ignore'\nbuild = 'cc scanf.c'\nrun = './a.out'")
        .case("shared", "2 5\n7", "10\n14\n")
        .case("tall", &format!("5000\n{}", numbers(1, "\n")), &numbers(2, "\n"))
        .case("wide", &format!("1\n{}4\n", "0".repeat(200_000)), "8\n");
    let (name, text) = DOUBLERS[0];
    let class = class.with(name, text).with("wrong/scanf.c", text.replace("2 * x", "20 * x"));
    let [right, wrong] = class.marks([name, "wrong"]);
    right.verdict("accepted");
    assert_eq!(each(&wrong, "verdict"), "wrong_answer wrong_answer wrong_answer");

    let class = class.case("huge", &"\n".repeat(250_001), "");
    class.run("--check").exits(71).complains("more than 250000 lines");
}
