//! Whole projects, the archives that real tools make of them, and each LMS's download.

use jaild_tests::Value;

use crate::class::{Class, lines};
use crate::splitting::scores;

const C: &str = "int puts(const char *); int main(void) { puts(\"1\"); }";
const JAVA: &str = "public static void main(String[] a) { System.out.println(1); }";

fn class(settings: &str, files: &[(&str, &str)]) -> Class {
    let class = Class::new(settings).case("1", "", "1");
    files.iter().for_each(|(name, text)| class.write(name, text));
    class
}

#[track_caller]
fn graded(class: &Class, words: &str) -> Vec<Value> {
    let mut rows = lines(&class.run(&format!("--format json {words}")).exits(0).stdout);
    rows.sort_by_key(|row| row["submission"].to_string());
    rows
}

#[track_caller]
fn says(row: &Value, words: &str) {
    assert!(row["message"].as_str().unwrap().contains(words), "{row}");
}

#[test]
fn the_students_own_program_is_found_in_a_project() {
    let java = format!("package lab; public class Hi {{ {JAVA} }}");
    let class = class(
        "",
        &[
            ("clion/hw.c", C),
            ("clion/tests/check.c", "int main(void) { return 1; }"),
            ("clion/cmake-build-debug/CMakeCache.txt", ""),
            ("clion/cmake-build-debug/_deps/main.c", "int main(void) { return 1; }"),
            ("inplace/CMakeLists.txt", ""),
            ("inplace/CMakeCache.txt", ""),
            ("inplace/main.c", C),
            ("maven/pom.xml", ""),
            ("maven/src/main/java/lab/Hi.java", &java),
            ("maven/src/test/java/lab/HiTest.java", "class HiTest { @org.junit.Test void t() {} }"),
            ("maven/target/generated-sources/Main.java", "?"),
            ("named/main.py", "import build.one"),
            ("named/build/one.py", "print(1)"),
            ("npm/package.json", r#"{"main": "index.js"}"#),
            ("npm/index.js", "console.log(1)"),
            ("npm/seed.js", "console.log(2)"),
            ("pycharm/hw.py", "print(1)"),
            ("pycharm/main.py", "print_hi('PyCharm')"),
        ],
    );
    let litter = "python3 -m venv --without-pip pycharm/env; ln -s /etc/passwd named/notes.txt
        truncate -s 17M named/report.pdf; mkdir npm/node_modules; cd npm/node_modules
        touch $(seq -f %g.js 2100)";
    class.0.sh(litter).exits(0);
    let rows = graded(&class, "clion inplace maven named npm pycharm");
    assert_eq!(scores(&rows), "clion=1 inplace=1 maven=1 named=1 npm=1 pycharm=1");
    says(&rows[0], "'cmake-build-debug' is build output");
    says(&rows[3], "Left out: 'notes.txt' is a link, 'report.pdf' is too large.");
    says(&rows[5], "'env' is a virtual environment");
}

#[test]
fn a_projects_headers_and_library_are_found() {
    let class = class(
        "",
        &[
            ("c/src/main.c", "#include \"lab/one.h\"\nint main(void) { puts(ONE); }"),
            ("c/include/lab/one.h", "#include <stdio.h>\n#define ONE \"1\""),
            ("cmake/src/main.c", "#include <one.h>\nint main(void) { puts(ONE); }"),
            ("cmake/include/one.h", "#include <stdio.h>\n#define ONE \"1\""),
            ("cmake/include/stdio.h", "#error The system's header comes first"),
            ("cargo/Cargo.toml", "[package]\nname = 'lab-1'"),
            ("cargo/src/main.rs", "use lab_1::show;\nfn main() { show() }"),
            ("cargo/src/lib.rs", "mod one;\npub fn show() { println!(\"{}\", crate::one::ONE) }"),
            ("cargo/src/one.rs", "pub const ONE: u8 = 1;"),
        ],
    );
    assert_eq!(scores(&graded(&class, "c cargo cmake")), "c=1 cargo=1 cmake=1");
}

#[test]
fn equally_likely_programs_are_both_named() {
    let files = ["two/src/a.py", "two/src/b.py", "mains/src/v1/main.py", "mains/src/v2/main.py"];
    let class = class("", &files.map(|name| (name, "print(1)")));
    class.write("one/main.py", "print(1)");
    class.write("one/old/main.py", "print(2)");
    let rows = graded(&class, "mains one two");
    assert_eq!(scores(&rows), "mains=needs_review one=1 two=needs_review");
    says(&rows[0], "'src/v1/main.py', 'src/v2/main.py'");
    says(&rows[2], "'src/a.py', 'src/b.py'");
}

#[test]
fn a_large_report_stays_only_if_the_assignment_asks_for_it() {
    for (settings, score) in [("", "ada=0"), ("required = ['main.sh', 'report.pdf']", "ada=1")] {
        let class = class(settings, &[("ada/main.sh", "test -f report.pdf && echo 1")]);
        class.0.sh("truncate -s 2M ada/report.pdf").exits(0);
        assert_eq!(scores(&graded(&class, "ada")), score);
    }
}

#[test]
fn required_files_are_found_below_src() {
    let class = class(
        "required = ['main.c', 'one.h']",
        &[
            ("ada/hw.iml", ""),
            ("ada/src/main.c", "#include \"one.h\"\nint main(void) { one(); }"),
            ("ada/src/one.c", "int puts(const char *); void one(void) { puts(\"1\"); }"),
            ("ada/include/one.h", "void one(void);"),
            ("ben/src/main.c", C),
        ],
    );
    let rows = graded(&class, "ada ben");
    assert_eq!(scores(&rows), "ada=1 ben=0");
    says(&rows[1], "has no 'one.h'");
}

const PACK: &str = "mkdir in; cd hw1; seq -f '# %g' 999 >> main.sh; mkdir empty; touch none.txt
    ln -s main.sh link.sh; mkdir node_modules; cp /bin/true node_modules; cd ..
    a() { n=$1; shift; 7z a -snl \"$@\" in/$n hw1 > /dev/null; }
    a lzma2.7z; a lzma.7z -m0=lzma -mhc=off; a ultra.7z -mx9; a loose.7z -ms=off; a stored.7z -mx0
    a deflate64.zip -mm=Deflate64; a bzip2.zip -mm=BZip2
    for kind in xz bz2 zst; do tar caf in/hw.tar.$kind hw1; done";

fn packed() -> Class {
    let class = class("", &[("hw1/main.sh", "echo 1\n")]);
    class.0.sh(&format!("set -e; {PACK}")).exits(0);
    class
}

#[test]
fn every_usual_archive_opens_and_the_others_need_review() {
    let class = packed();
    let rows = graded(&class, "--class in");
    assert!(rows.len() == 10 && rows.iter().all(|row| row["score"] == 1), "{rows:?}");
    rows.iter().for_each(|row| says(row, "link.sh' is a link"));

    let others = "set -e; mkdir odd; printf 'Rar!' > odd/a.rar; 7z a -psecret odd/b.7z hw1/main.sh
        7z a -m0=ppmd odd/c.7z hw1/main.sh; 7z a -mm=LZMA odd/d.zip hw1/main.sh
        tar c hw1 | zstd --long=27 > odd/e.tar.zst
        tar c hw1 | xz --lzma2=dict=128M,mf=hc3 > odd/f.tar.xz";
    class.0.sh(others).exits(0);
    let rows = graded(&class, "--class odd");
    let reasons = ["only zip", "password", "unusual method", "compressed with", "memory", "memory"];
    assert_eq!(rows.len(), reasons.len());
    for (row, reason) in rows.iter().zip(reasons) {
        assert_eq!(row["status"], "needs_review", "{row}");
        says(row, reason);
    }
}

#[test]
fn a_damaged_archive_is_never_graded_as_other_work_nor_blamed_on_the_host() {
    use jaild_grader::intake::{Bulk, Listing, LoadError};
    let (class, folder) = (packed(), tempfile::TempDir::new().unwrap());
    for name in ["lzma.7z", "lzma2.7z", "hw.tar.xz", "hw.tar.zst", "hw.tar.bz2", "deflate64.zip"] {
        let sound = class.0.sh(&format!("cat in/{name}")).exits(0).stdout.clone();
        let submissions = &[folder.path().join(name)];
        let load = |bytes: &[u8]| {
            std::fs::write(&submissions[0], bytes).unwrap();
            Listing { submissions, bulk: Bulk::Never, ..Listing::default() }.list().unwrap()[0]
                .load()
        };
        let program = load(&sound).unwrap().files.remove("main.sh").unwrap().bytes;
        for at in (0..sound.len()).step_by(sound.len() / 12) {
            let mut bytes = sound.clone();
            bytes[at] ^= 0x55;
            for loaded in [load(&bytes), load(&sound[..at])] {
                assert!(!matches!(loaded, Err(LoadError::Unreadable(_))), "{name} {at}");
                let files = loaded.unwrap_or_default().files;
                assert!(files.get("main.sh").is_none_or(|it| it.bytes == program), "{name} {at}");
            }
        }
    }
}

#[test]
fn libraries_in_an_uploaded_zip_count_against_no_limit() {
    let class = class("", &[("hw1/main.sh", "echo 1"), ("hw1/env/pyvenv.cfg", "")]);
    let pack =
        "set -e; mkdir hw1/env/lib Ada_1_assignsubmission_file; truncate -s 30M hw1/env/lib/a.py
        7z a -mx0 Ada_1_assignsubmission_file/hw.zip hw1; 7z a -mx0 all.zip Ada_1_*
        rm hw1/env/pyvenv.cfg; 7z a -mx1 bomb.7z hw1";
    class.0.sh(pack).exits(0);
    assert_eq!(scores(&graded(&class, "all.zip")), "Ada_1=1");
    says(&graded(&class, "bomb.7z")[0], "more than 16 MB");
}

#[test]
fn a_class_in_a_tar_or_7z_is_to_be_unpacked_first() {
    let files = ["in/ada_101_5001_main.sh", "in/ben_102_5002_main.sh"];
    let class = class("", &files.map(|name| (name, "echo 1")));
    class.0.sh("tar czf all.tgz in && 7z a all.7z in").exits(0);
    for name in ["all.tgz", "all.7z"] {
        says(&graded(&class, name)[0], "If it holds a class, unpack it");
        class.run(&format!("--class {name}")).exits(71).complains("Unpack it, and name the folder");
    }
    assert_eq!(scores(&graded(&class, "in")), "ada_101=1 ben_102=1");
}

#[test]
fn canvas_copies_get_their_names_back_and_lateness_is_reported() {
    let class = class(
        "",
        &[
            ("in/ada_LATE_101_5001_main-1.py", "import util"),
            ("in/ada_LATE_101_5002_util-0b9f6c1e-3a52-4c7d-9e10-5f2d8a4b7c66.py", "print(1)"),
            ("in/ben_102_5003_hw.py", "print(2)"),
            ("in/ben_102_5004_hw-1.py", "print(1)"),
            ("in/cy_103_5005_main.py", "print(open('day-1.txt').read())"),
            ("in/cy_103_5006_day-1.txt", "1"),
        ],
    );
    let rows = graded(&class, "in");
    assert_eq!(scores(&rows), "ada_101=1 ben_102=1 cy_103=1");
    assert!(rows[0]["late"] == true && rows[1]["late"].is_null(), "{rows:?}");
    says(&rows[1], "'hw.py' is an earlier upload");
    let table = class.run("in").out();
    assert!(table.contains("ben (102)") && !table.contains("Left out"), "{table}");
}

#[test]
fn groups_and_last_attempts_are_told_from_the_names() {
    let class = class(
        "",
        &[
            ("moodle/Group A_5_assignsubmission_file/main.sh", "echo 2"),
            ("moodle/Default group_assignsubmission_file/main.sh", "echo 1"),
            ("d2l/index.html", ""),
            ("d2l/7-25 - Ada King - Sep 24, 2026 926 PM/main.sh", "echo 2"),
            ("d2l/7-25 - Ada King - Sep 24, 2026 1105 PM/main.sh", "echo 1"),
            ("d2l/8-25 - Ben - Sep 9, 2026 800 AM - main.sh", "echo 1"),
            ("d2l/9-25 - Cy - 1 syyskuuta 2026 800/main.sh", "echo 1"),
            ("d2l/9-25 - Cy - 2 syyskuuta 2026 800/main.sh", "echo 1"),
            ("bb/TP 1_aking_Tentative_2026-03-01-10-00-00_main.sh", "echo 2"),
            ("bb/TP 1_aking_Tentative_2026-03-02-10-00-00_main.sh", "echo 1"),
            ("bb/TP 1_bnoyce_Tentative_2026-03-01-11-00-00_main.sh", "echo 2"),
        ],
    );
    let rows = graded(&class, "moodle");
    assert_eq!(scores(&rows), "Default group=1 Group A_5=0");
    assert!(rows[1]["group_name"] == "Group A" && rows[1]["student_id"].is_null(), "{rows:?}");
    assert_eq!(scores(&graded(&class, "d2l")), "Ada King_7=1 Ben_8=1 Cy_9=needs_review");
    assert_eq!(scores(&graded(&class, "bb")), "aking=1 bnoyce=0");
}
