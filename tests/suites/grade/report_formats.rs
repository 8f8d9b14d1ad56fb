//! Each report format, written from marks full of hostile text and read by Python's parsers.

use std::process::Command;

use jaild_grader::{CaseMark, Difference, Format, GradeVerdict, Mark, Report, Ungradable};
use jaild_protocol::Verdict;
use jaild_tests::{Folder, execute};

const HOSTILE: &str = "=1+1;@A1,\"'></pre></style><script>alert(1)</script>]]>&amp; Zoë \
                       \x1b[2J\u{9b}\0\x7f\r\u{202e}\u{2066}\u{200f}\u{ffff}\nnext";

/// Runs before each script. `plain` fails on a character that is more than text.
const PRELUDE: &str = r#"
import csv, html.parser, json, os, unicodedata, xml.etree.ElementTree as xml
def read(name): return open(name, encoding="utf-8", newline="").read()
def plain(text, but="\n\t"):
    active = {c for c in text if unicodedata.category(c) in ("Cc", "Cf", "Cn")} - set(but)
    assert not active, active
    return text
def same(got, expected): assert got == expected, (got, expected)
"#;

fn failed_case(name: &str, text: &str) -> CaseMark {
    let mut case = CaseMark::new(name, 2.0, GradeVerdict::WrongAnswer, text);
    let (expected, got) = (vec![format!("{text} 5")], vec![format!("{text} 4")]);
    case.difference = Some(Difference { first_line: 1, line: 1, expected, got });
    (case.output, case.command, case.line) = (text.into(), text.into(), text.into());
    case.staff_note = "SECRET note".into();
    case
}

fn named(name: &str, mut mark: Mark) -> Mark {
    mark.submission = name.into();
    mark
}

/// Passes one case, and fails an open and a hidden one. All that is for staff says SECRET.
fn hostile() -> Mark {
    let mut open = failed_case(HOSTILE, HOSTILE);
    open.group = Some(HOSTILE.into());
    let mut hidden = failed_case("test[SECRET]", "SECRET");
    hidden.hidden = true;
    let passed = CaseMark::new("score", 1.0, GradeVerdict::Accepted, "");
    let mut mark = named(HOSTILE, Mark::of_cases(5.0, vec![passed, open, hidden]));
    mark.message = "The hidden case said SECRET".into();
    (mark.student_name, mark.student_id) = (Some(HOSTILE.into()), Some(" -2+3".into()));
    mark
}

fn uncompiled() -> Mark {
    named("bob.c", Mark::failed(5.0, GradeVerdict::Run(Verdict::Compile), HOSTILE))
}

fn ungradable() -> Mark {
    named("cy.py", Mark::ungradable(5.0, Ungradable::Assignment("the checker said SECRET".into())))
}

fn class() -> [Mark; 3] {
    [hostile(), uncompiled(), ungradable()]
}

/// Writes the file `report`, and runs `script` beside it. Marks arrive last first.
#[track_caller]
fn check_with(format: Format, marks: &[Mark], set_up: impl Fn(&mut Report, &Folder), script: &str) {
    let folder = Folder::default();
    let mut report = Report::create(format, Some(&folder.root().join("report")), HOSTILE).unwrap();
    set_up(&mut report, &folder);
    marks.iter().enumerate().rev().for_each(|(at, mark)| report.add(at, mark).unwrap());
    report.finish().unwrap();
    folder.write("hostile", HOSTILE);
    let script = format!("{PRELUDE}{script}");
    execute(Command::new("python3").args(["-c", &script]).current_dir(folder.root())).exits(0);
}

#[track_caller]
fn check(format: Format, marks: &[Mark], script: &str) {
    check_with(format, marks, |_, _| {}, script);
}

#[test]
fn json_lines_keep_every_character_and_are_safe_to_print() {
    let script = r#"
a, b, c = map(json.loads, plain(read("report")).splitlines())
same([a["submission"], a["cases"][1]["output"], b["message"]], [read("hostile")] * 3)
same([a["score"], b["score"], c["score"], c["status"]], [1, 0, None, "ungradable"])
"#;
    check(Format::Json, &class(), script);
}

#[test]
fn the_gradebook_has_a_column_per_case_and_no_formula() {
    let script = r#"
text = plain(read("report"), but="\r\n\ufeff")
assert text.startswith("\ufeff") and text.count("\r\n") == text.count("\n") == 4
head, a, b, c = csv.reader(text[1:].splitlines(), strict=True)
same(head[:8], "submission,name,id,score,max_score,status,verdict,score (column 8)".split(","))
same(a[2:], ["' -2+3", "1", "5", "graded", "wrong_answer", "1", "0", "0"])
same(b, ["bob.c", "", "", "0", "5", "graded", "compile", "0", "0", "0"])
same(c, ["cy.py", "", "", "", "5", "ungradable", "", "", "", ""])
assert "Zoë" in a[1] and len(head) == 10
for delimiter in ",;":
    for row in csv.reader(text.splitlines(), delimiter=delimiter):
        assert not any(cell.strip().startswith(tuple("=+-@")) for cell in row), row
"#;
    check(Format::Csv, &class(), script);
}

#[test]
fn junit_tells_a_failure_from_an_error_and_counts_both() {
    let twins = [GradeVerdict::Accepted, GradeVerdict::Skipped];
    let twins = Mark::of_cases(2.0, twins.map(|v| CaseMark::new("twin", 1.0, v, "")).into());
    let script = r#"
assert "SECRET" not in plain(read("report"))
root = xml.parse("report").getroot()
for element in [root, *root]:
    for key, tag in dict(tests="testcase", failures="failure", errors="error", skipped="skipped").items():
        same(int(element.get(key)), len(list(element.iter(tag))))
kinds = [[[child.get("type", child.tag) for child in case] for case in suite.iter("testcase")] for suite in root]
same(kinds, [[[], ["wrong_answer"], ["wrong_answer"]], [["compile"]], [["ungradable"]], [[], ["skipped"]]])
assert "<script>alert(1)</script>]]>&amp; Zoë" in root[0].find("testcase/failure").text
same([p.get("name") for p in root[2].iter("property")], ["max_score"])
same([case.get("name") for case in root[3].iter("testcase")], ["twin", "twin (2)"])
"#;
    check(Format::Junit, &[hostile(), uncompiled(), ungradable(), twins], script);
}

#[test]
fn gradescope_gets_text_and_no_score_without_a_mark() {
    let graded = r#"
results = json.load(open("report"))
same([results["score"], results["output"], results["output_format"]], [1, "", "text"])
keys = "score max_score status visibility output_format name_format".split()
same([[test[key] for key in keys] for test in results["tests"]], [
    [1, 1, "passed", "visible", "text", "text"],
    [0, 2, "failed", "visible", "text", "text"],
    [0, 2, "failed", "hidden", "text", "text"]])
_, shown, hidden = (plain(test["output"]) for test in results["tests"])
assert "Expected:" in shown and "SECRET" not in shown and hidden == "wrong answer"
"#;
    check(Format::Gradescope, &[hostile()], graded);
    let zero = r#"
results = json.load(open("report"))
assert results["score"] == 0 and "Zoë" in plain(results["output"])
"#;
    check(Format::Gradescope, &[uncompiled()], zero);
    let none = r#"
assert "score" not in read("report") and "SECRET" not in read("report")
assert "could not be graded" in json.load(open("report"))["output"]
"#;
    check(Format::Gradescope, &[ungradable()], none);
}

#[test]
fn prairielearn_gets_a_fraction_or_is_told_why_not() {
    let graded = r#"
results = json.load(open("report"))
same([results["gradable"], results["score"]], [True, 0.2])
same([(test["points"], test["max_points"]) for test in results["tests"]], [(1, 1), (0, 2), (0, 2)])
assert "Zoë" in plain(results["tests"][1]["output"]) and "SECRET" not in read("report")
"#;
    check(Format::PrairieLearn, &[hostile()], graded);
    let refused = r#"
results = json.load(open("report"))
assert results["gradable"] is False and "score" not in results
assert "Zoë" in plain(results["format_errors"][0]) and "next" in plain(results["message"])
"#;
    check(Format::PrairieLearn, &[uncompiled()], refused);
    check(Format::PrairieLearn, &[Mark::failed(5.0, GradeVerdict::Invalid, HOSTILE)], refused);
    let none = r#"
results = json.load(open("report"))
same(sorted(results), ["gradable", "message"])
assert results["gradable"] is False and "SECRET" not in results["message"]
"#;
    check(Format::PrairieLearn, &[ungradable()], none);
}

#[test]
fn prairielearn_stays_under_its_cap() {
    let fits = "assert os.path.getsize('report') < 2**20\nresults = json.load(open('report'))\n";
    let wordy = Mark::of_cases(24.0, vec![failed_case("a", &"😀".repeat(8000)); 12]);
    check(Format::PrairieLearn, &[wordy], &format!("{fits}same(len(results['tests']), 12)"));
    let many = vec![CaseMark::new(&"😀".repeat(300), 1.0, GradeVerdict::Accepted, ""); 900];
    let script =
        format!("{fits}assert results['score'] == 1 and '900 of 900' in results['message']");
    check(Format::PrairieLearn, &[Mark::of_cases(900.0, many)], &script);
}

#[test]
fn the_page_is_well_formed_and_holds_only_its_own_markup() {
    let parse = r#"
TAGS = """html head meta title style body main header h1 h2 h3 h4 p bdi span dl dt dd div small section
    label input b i details summary pre ol ul li mark a""".split()
ATTRIBUTES = "lang charset http-equiv content name class title type id style role aria-label checked value href open".split()
class Page(html.parser.HTMLParser):
    inside, seen, text = [], [], ""
    def handle_starttag(self, tag, attributes):
        assert tag in TAGS and all(name in ATTRIBUTES for name, _ in attributes), (tag, attributes)
        self.seen.append((tag, dict(attributes)))
        if tag not in ("meta", "input"): self.inside.append(tag)
    def handle_endtag(self, tag): same(self.inside.pop(), tag)
    def handle_data(self, data): self.text += data
page = Page()
page.feed(plain(read("report")))
assert not page.inside and "url(" not in page.text and "@import" not in page.text
assert "<script>alert(1)</script>]]>&amp; Zoë" in page.text and "SECRET note" in page.text
policy, = (a["content"] for _, a in page.seen if a.get("http-equiv") == "Content-Security-Policy")
assert policy.startswith("default-src 'none'") and "script" not in policy
assert "<mark>5</mark>" in read("report") and "<mark>4</mark>" in read("report")
"#;
    check(Format::Html, &[hostile()], parse);
    let overview = r#"
same([a["class"].split() for tag, a in page.seen if tag == "details" and "class" in a], [
    ["student", "fail", "bar1", "case1", "case2"], ["student", "fail", "bar0", "unrun"],
    ["student", "ungradable", "fault"]])
same([a["title"][0] for _, a in page.seen if a.get("title", "").endswith("points")], list("110000"))
assert "Mean0.5 of 5" in page.text
"#;
    check(Format::Html, &class(), &format!("{parse}{overview}"));
}

#[test]
fn the_page_of_a_large_class_is_bounded_and_names_who_is_late() {
    let student = |number: usize| {
        let mut case = failed_case("sum", &format!("mistake {}", number % 2));
        case.output = "x".repeat(9000);
        let mut mark = named(&format!("s{number}"), Mark::of_cases(2.0, vec![case]));
        mark.late = number == 7;
        mark
    };
    let script = r##"
page = read("report")
assert len(page) < 2_000_000 and page.count("Shortened.") == 1000, len(page)
same([page.count(' alike0"'), page.count(' alike1"'), page.count("and 400 more")], [500, 500, 2])
same(page.count('overdue">late'), 1)
assert '<a href="#row7">' in page.split(">Late<")[1].split("</details>")[0]
"##;
    check(Format::Html, &Vec::from_iter((0..1000).map(student)), script);
}

#[test]
fn the_table_shows_cases_for_one_and_rows_for_many() {
    let one = r#"
lines = plain(read("report")).splitlines()
assert ["score", "1/1", "accepted"] in [line.split() for line in lines]
assert "    >   1 | SECRET 4" in lines and not any(line.startswith("next") for line in lines)
"#;
    check(Format::Table, &[hostile()], one);
    let many = r#"
lines = plain(read("report")).splitlines()
same([line.split()[:3] for line in lines[4:6]], [["bob.c", "0/5", "compile"], ["cy.py", "-", "ungradable"]])
same(lines[7:9], ["3 submissions: 0 accepted, 2 with failures, 1 ungradable.", "Mean 0.5/5, median 0.5/5."])
"#;
    check(Format::Table, &class(), many);
}

#[test]
fn a_report_for_students_holds_no_secret_that_the_staff_see() {
    for format in [Format::Table, Format::Json, Format::Csv, Format::Html] {
        check(format, &class(), "assert 'SECRET' in read('report')");
        let script = "assert 'SECRET' not in read('report') and 'Zoë' in read('report')";
        for marks in [&class()[..], &[hostile()]] {
            check_with(format, marks, |report, _| report.for_students(), script);
        }
    }
}

#[test]
fn each_student_gets_a_file_whatever_their_name() {
    let long = "é".repeat(300);
    let names = [HOSTILE, "../up", ".._up", "", "Ada Müller", "ada müller", &long, &long[2..]];
    let marks = names.map(|name| named(name, hostile()));
    let set_up = |report: &mut Report, folder: &Folder| {
        report.feedback(&folder.root().join("each"), Format::Html).unwrap();
    };
    let script = r#"
same(sorted(os.listdir()), ["each", "hostile", "report"])
names = os.listdir("each")
assert len({name.lower() for name in names}) == 8 and "ada müller.html" in names, names
for name in names:
    page = read("each/" + plain(name, but=""))
    assert name[0] not in ".-" and "Hidden case 1" in page and "SECRET" not in page
"#;
    check_with(Format::Csv, &marks, set_up, script);
}
