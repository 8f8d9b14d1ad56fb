//! A program of its own, so that no other test adds to the peak that it measures.

use jaild_grader::{CaseMark, Format, GradeVerdict, Mark, Report};

fn peak_kib() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find(|line| line.starts_with("VmHWM:")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}

#[test]
fn a_report_holds_neither_the_marks_nor_the_page_in_memory() {
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("class.html");
    let case = CaseMark::new("01", 1.0, GradeVerdict::WrongAnswer, "x".repeat(2000));
    let mark = Mark::of_cases(10.0, vec![case; 10]);
    let peak_after = |submissions| {
        let mut report = Report::create(Format::Html, Some(&page), "").unwrap();
        (0..submissions).for_each(|position| report.add(position, &mark).unwrap());
        report.finish().unwrap();
        peak_kib()
    };
    let (few, many) = (peak_after(4), peak_after(400));
    assert!(page.metadata().unwrap().len() > 4_000_000);
    assert!(many < few + 2000, "{few} KiB for 4 submissions, and {many} KiB for 400");
}
