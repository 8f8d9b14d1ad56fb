//! Marks and feedback on their way back into Moodle and Canvas.

use jaild_tests::Folder;

use crate::reports::{course, run, text};

const FILL: &str = "$GRADE in --roster sheet.csv --out back.csv";
const ZIPPED: &str = "python3 -c 'import zipfile
with zipfile.ZipFile(\"back.zip\") as pages:
    for name in pages.namelist():
        page = pages.read(name).decode()
        assert \"<html\" in page and \"SECRET\" not in page
        print(name)'";

/// Each `@` is a cell for a mark.
const WORKSHEET: &str = "\u{feff}Identifier,Full name,Status,Grade,Maximum Grade,\
    Grade can be changed,Last modified (grade),Feedback comments\r\n\
    Participant 12,Zoë King,Submitted,@,20.00,Yes,-,\"=1; \"\"a\"\",\n b \"\r\n\
    Participant 11,Zoë King,Submitted,@,20.00,Yes,-,007\r\n\
    Participant 1,Cy Young,No submission,@,20.00,Yes,-,\r\n";
const GRADEBOOK: &str = "Student,ID,SIS Login ID,Section,Quiz (7),HW (8),Final Score (2026)\r\n\
    ,,,,,Manual Posting,\r\n    Points Possible,,,,5.00,10.00,(read only)\r\n\
    \"King, Ada\",101,007,A,@,@,\r\n\"King, Ada\",102,008,A,@,@,\r\n\
    \"Young, Cy\",103,009,A,@,@,\r\n";

fn with(template: &str, marks: &[&str]) -> String {
    marks.iter().fold(template.into(), |text, mark| text.replacen('@', mark, 1))
}

/// A download in which `ada.sh` scores 3 of 3, `half.sh` 1 and `bob.sh` 0.
fn download(entries: &[(&str, &str)], roster: &str) -> Folder {
    let course = course();
    let mut script =
        String::from("echo 'points = 2' >> hw/assignment.toml; echo 'echo OPEN' > half.sh");
    for (entry, program) in entries {
        script += &format!("\ninstall -D {program}.sh 'in/{entry}main.sh'");
    }
    course.sh(&script).exits(0);
    save(&course, roster);
    course
}

fn save(course: &Folder, roster: impl AsRef<[u8]>) {
    std::fs::write(std::path::Path::new(&course.root()).join("sheet.csv"), roster).unwrap();
}

fn namesakes() -> Folder {
    let entries = [
        ("Zoë King_11_assignsubmission_file/", "ada"),
        ("Zoë King_12_assignsubmission_file/", "half"),
        ("Cy Young_99_assignsubmission_file/", "bob"),
    ];
    download(&entries, &with(WORKSHEET, &["", "3.00", ""]))
}

#[test]
fn a_worksheet_is_filled_by_id_however_it_was_saved() {
    let course = namesakes();
    let filled = with(WORKSHEET, &["6.67", "20", ""]);
    run(&course, &format!("{FILL} --resume marks.jsonl --feedback back.zip && {ZIPPED}"))
        .exits(0)
        .complains("2 of 3 students have a mark out of 20 in 'Grade'. Without a submission: 1")
        .complains("marks that replace a different one: 1")
        .complains("Cy Young_99 (0): its id is not in the roster")
        .prints(
            "Cy Young_99_assignsubmission_file_feedback.html\n\
             Zoë King_11_assignsubmission_file_feedback.html\n\
             Zoë King_12_assignsubmission_file_feedback.html\n",
        );
    assert_eq!(text(&course, "back.csv"), filled);

    for (encoding, delimiter, start) in
        [("cp1252", ";", "sep=;\\n"), ("utf-16", "\\t", ""), ("utf-8", ";", "Marks;;;\\n\\n")]
    {
        let written = if encoding == "cp1252" { encoding } else { "utf-8" };
        let script = format!(
            r#"python3 -c 'import csv
rows = csv.reader(open("sheet.csv", encoding="utf-8-sig", newline=""))
with open("saved.csv", "w", encoding="{encoding}", newline="") as out:
    out.write("{start}")
    csv.writer(out, delimiter="{delimiter}").writerows([c.replace(".00", ",0") for c in r] + [""] for r in rows)
' && $GRADE in --roster saved.csv --resume marks.jsonl | iconv -f {written} -t utf-8 > back.csv"#
        );
        run(&course, &script).exits(0);
        let expected = filled[3..].replace("20.00", "\"20,0\"");
        assert_eq!(text(&course, "back.csv").trim_start_matches('\u{feff}'), expected);
    }
}

#[test]
fn a_groups_mark_goes_to_its_members_and_not_to_the_participant_with_its_id() {
    let entries = [
        ("RD 1_5_assignsubmission_file/", "half"),
        ("B_6_assignsubmission_file/", "bob"),
        ("Gone_7_assignsubmission_file/", "ada"),
        ("C-Eve Ek_9_assignsubmission_file/", "ada"),
    ];
    let sheet = "Tunniste,Nimi,Tila,Ryhmä,Arvosana,Maksimi,Muutettavissa,Muokattu\r\n\
        Osallistuja 5,Ada King,x,B,@,\"10,00\",Kyllä,-\r\n\
        Osallistuja 6,Ben Noyce,x,R/D_1,@,\"10,00\",Kyllä,-\r\n\
        Osallistuja 7,Cy Young,x,D,@,\"10,00\",Kyllä,-\r\n\
        Osallistuja 8,Di Oak,x,R/D_1,@,\"10,00\",Kyllä,-\r\n\
        Osallistuja 9,Eve Ek,x,C,@,\"10,00\",Kyllä,-\r\n";
    let course = download(&entries, &with(sheet, &[""; 5]));
    run(&course, FILL).exits(0).complains("Gone_7 (10): its group is not in the roster");
    assert_eq!(text(&course, "back.csv"), with(sheet, &["0", "\"3,33\"", "", "\"3,33\"", "10"]));

    run(&course, "sed -i 's/,Ryhmä//; s/,x,[^,]*/,x/' sheet.csv; rm -r in/C-*").exits(0);
    run(&course, FILL).exits(71).complains("column of groups");
}

/// Moodle reads a file's id as a participant's number or as a group's, depending on its version.
#[test]
fn a_groups_page_has_no_id_that_is_a_strangers_number() {
    let entries = [
        ("Owls_5_assignsubmission_file/", "ada"),
        ("Bats_7_assignsubmission_file/", "half"),
        ("Cats_40_assignsubmission_file/", "bob"),
        ("Gone_6_assignsubmission_file/", "bob"),
    ];
    let sheet = "Identifier,Full name,Status,Group,Grade,Maximum Grade\n\
        Participant 5,Ada King,x,Bats,,10\nParticipant 6,Ben Noyce,x,Owls,,10\n\
        Participant 7,Cy Young,x,Bats,,10\nParticipant 8,Di Oak,x,Cats,,10\n";
    let course = download(&entries, sheet);
    run(&course, &format!("{FILL} --resume marks.jsonl --feedback back.zip && {ZIPPED}"))
        .exits(0)
        .complains("Owls_5: some versions of Moodle would give it to the student who has")
        .prints(
            "Bats_7_assignsubmission_file_feedback.html\nCats_40_assignsubmission_file_feedback.html\n\
             by hand/Gone (6).html\nby hand/Owls (5).html\n",
        );
    let marks = text(&course, "marks.jsonl");
    assert!(marks.contains(r#""group_name":"Owls""#) && !marks.contains("student_id"), "{marks}");

    let alone = format!("$GRADE in --out marks.csv --feedback back.zip && {ZIPPED}");
    run(&course, &alone).exits(0).complains("If they are groups, add --roster");
    course.sh("cd in; mv Owls* 'Team 1_5_assignsubmission_file'; rm -r [BCG]*").exits(0);
    run(&course, &alone).exits(0).complains("only --roster").prints("by hand/Team 1 (5).html\n");
}

#[test]
fn a_worksheet_in_a_code_page_matches_and_keeps_its_bytes() {
    for (encoding, one, other) in
        [("cp1250", "Č", "Ć"), ("cp1251", "Совы", "Коты"), ("shift_jis", "一班", "二班")]
    {
        let folder = |group, id| format!("{group}_{id}_assignsubmission_file/");
        let sheet = format!(
            "Identifier,Full name,Status,Group,Grade,Maximum Grade\r\n\
             Participant 5,A {one},x,{one},@,3\r\nParticipant 6,B {other},x,{other},@,3\r\n"
        );
        let entries = [(&*folder(one, 1), "ada"), (&*folder(other, 2), "half")];
        let course = download(&entries, &with(&sheet, &["", ""]));
        let convert = format!(
            "iconv -t {encoding} -f utf-8 sheet.csv > saved.csv
            $GRADE in --roster saved.csv | iconv -f {encoding} -t utf-8"
        );
        run(&course, &convert).complains("keeps its encoding").prints(with(&sheet, &["3", "1"]));
    }
}

#[test]
fn a_roster_tells_a_canvas_groups_number_from_an_id() {
    let entries = [("team_2026_101_5001_", "ada"), ("kingada_102_5002_20231234_", "half")];
    let course = download(&entries, &with(GRADEBOOK, &[""; 6]));
    run(&course, FILL).exits(0);
    assert_eq!(text(&course, "back.csv"), with(GRADEBOOK, &["", "10", "", "3.33", "", ""]));
}

#[test]
fn a_gradebook_is_filled_in_the_assignments_column() {
    let entries =
        [("kingada_101_1_", "ada"), ("kingada_LATE_102_2_", "half"), ("cy_103_3_", "ada")];
    let course = download(&entries, &with(GRADEBOOK, &["1.50", "", "", "", "", "EX"]));
    run(&course, FILL).exits(0).complains("cy_103 (10): row 6, excused in Canvas");
    assert_eq!(text(&course, "back.csv"), with(GRADEBOOK, &["1.50", "10", "", "3.33", "", "EX"]));
    run(&course, &format!("{FILL} --column quiz")).exits(0);
    assert_eq!(text(&course, "back.csv"), with(GRADEBOOK, &["5", "", "1.67", "", "5", "EX"]));
    run(&course, &format!("{FILL} --column Lab"))
        .exits(71)
        .complains("no assignment is called 'Lab': give --column one of 'Quiz (7)', 'HW (8)'\n");
    run(&course, "$GRADE in --feedback back.zip").exits(71).complains("is for Moodle");
}

#[test]
fn a_student_without_a_score_stays_as_they_were() {
    let course = namesakes();
    let set_up = "mkdir more; cp -r in/*_11_* more
        python3 -c 'import glob, zipfile
with zipfile.ZipFile(\"in.zip\", \"w\") as out: [out.write(it, it[3:]) for it in glob.glob(\"in/*/*\")]'
        sed -i 's/tr a-z/damage/' in.zip";
    course.sh(set_up).exits(0);
    for (words, status, reason) in [
        ("in.zip", 71, "King_11: it has no score (ungradable)"),
        ("--class in --class more", 0, "another submission belongs to the same student"),
    ] {
        let outputs = "--out back.csv --feedback back.zip";
        run(&course, &format!("$GRADE {words} --roster sheet.csv {outputs}"))
            .exits(status)
            .complains(reason)
            .complains("not in the zip of feedback");
        assert_eq!(text(&course, "back.csv"), with(WORKSHEET, &["6.67", "3.00", ""]));
        let zipped = run(&course, ZIPPED).exits(0).out();
        assert!(zipped.contains("_12") && !zipped.contains("_11"), "{zipped}");
    }
    let before = course.read("back.zip");
    run(&course, "$GRADE in.zip --feedback back.zip").exits(71).complains("'back.zip' is kept");
    assert_eq!(course.read("back.zip"), before);
    run(&course, "$GRADE in ada.sh --roster sheet.csv").exits(71).complains("give it with --class");
}

#[test]
fn a_bad_roster_is_refused_before_any_grading() {
    let course = namesakes();
    let good = with(WORKSHEET, &[""; 3]);
    let scale = good.replace("Maximum Grade", "Skala").replace("20.00", "\"Fail\nPass\"");
    let cases: [(Vec<u8>, &str); 9] = [
        (vec![], "it is empty"),
        (b"PK\x03\x04\0\0".into(), "CSV UTF-8"),
        (b"\xef\xbb\xbf\xff,b,c,d\n".into(), "CSV UTF-8"),
        ("a,b,c,d\n1,2,3,4\n".into(), "give Moodle's grading worksheet or Canvas's"),
        (scale.into(), "graded on a scale"),
        (good.replacen("20.00", "10", 1).into(), "one maximum grade"),
        (good.replace("t 12", "t 11").into(), "rows 2 and 3 both have the id '11'"),
        (good.replace("t 1", "t 7").into(), "no submission matches a row"),
        (good.replace("-,007", "-,0,7").into(), "row 3 has more cells than the header"),
    ];
    for (roster, reason) in cases {
        save(&course, roster);
        run(&course, &format!("{FILL} --feedback pages")).exits(71).complains(reason);
        course.sh("test ! -e pages && test ! -e back.csv").exits(0);
    }
    save(&course, good);
    run(&course, FILL).exits(0);
}

#[test]
fn no_output_replaces_the_roster_or_the_download() {
    let course = namesakes();
    let set_up =
        "ln sheet.csv hard.zip; ln -s sheet.csv soft.csv; cd in; python3 -m zipfile -c ../in.zip *";
    course.sh(set_up).exits(0);
    let before = ["sheet.csv", "in.zip"].map(|name| course.read(name));
    for words in [
        "--out soft.csv",
        "--resume sheet.csv",
        ">> sheet.csv",
        "--feedback hard.zip",
        "--feedback in.zip",
    ] {
        run(&course, &format!("$GRADE in.zip --roster sheet.csv {words}"))
            .exits(71)
            .complains("would replace");
        assert_eq!(["sheet.csv", "in.zip"].map(|name| course.read(name)), before, "{words}");
    }
    run(&course, "$GRADE ada.sh --feedback back.zip")
        .exits(71)
        .complains("give --feedback a folder");
    run(&course, "$GRADE in.zip --feedback back.zip").exits(0);
    assert_eq!(run(&course, ZIPPED).out().lines().count(), 3);
}
