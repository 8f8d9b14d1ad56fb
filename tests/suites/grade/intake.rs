//! Submissions as they arrive. Python writes the archives, so that no reader checks itself.

use std::path::PathBuf;
use std::process::Command;

use jaild_grader::intake::{Bulk, Listing, LoadError, Pending};
use tempfile::TempDir;

const PRELUDE: &str = r#"
import io, json, os, struct, tarfile, warnings, zipfile
warnings.simplefilter('ignore')
def save(name, data):
    os.makedirs(os.path.dirname(name) or '.', exist_ok=True)
    open(name, 'wb').write(data.encode() if isinstance(data, str) else data)
def zipped(files, method=zipfile.ZIP_DEFLATED):
    out = io.BytesIO()
    with zipfile.ZipFile(out, 'w', method) as archive:
        for name, data in files.items() if isinstance(files, dict) else files:
            archive.writestr(name, data)
    return out.getvalue()
def tarred(files, kind=tarfile.REGTYPE):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode='w:gz', compresslevel=1) as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.type = len(data), kind
            archive.addfile(member, io.BytesIO(data))
    return out.getvalue()
def patched(archive, offset, form, value):
    archive = bytearray(archive)
    struct.pack_into(form, archive, archive.rindex(b'PK\1\2') + offset, value)
    return bytes(archive)
def nested(depth):
    return zipped({'inner.zip': nested(depth - 1)} if depth > 1 else {'main.py': 'A'})
def notebook(*cells):
    return json.dumps({'cells': [{'cell_type': 'code', 'source': cell} for cell in cells]})
def download(name, files):
    save(name + '.zip', zipped(files))
    save(name + '-wrapped.zip', zipped({'all/' + path: data for path, data in files.items()}))
    for path, data in files.items():
        save(name + '/' + path, data)
"#;

struct Arrivals(TempDir);

impl Arrivals {
    fn made_by(script: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let script = format!("{PRELUDE}\nif True:{script}");
        let python = Command::new("python3").args(["-c", &script]).current_dir(&folder).status();
        assert!(python.unwrap().success());
        Self(folder)
    }

    fn list(&self, names: &[&str], bulk: Bulk) -> Vec<Pending> {
        let paths: Vec<PathBuf> = names.iter().map(|name| self.0.path().join(name)).collect();
        Listing { submissions: &paths, bulk, ..Listing::default() }.list().unwrap()
    }

    fn one(&self, name: &str) -> String {
        let [only] = &self.list(&[name], Bulk::Auto)[..] else { panic!("{name} was split") };
        assert_eq!((&*only.name, &only.student_id), (name, &None));
        files(only)
    }

    /// The same for the download as a zip, in a wrapping folder, and unpacked.
    fn class(&self, name: &str) -> Vec<String> {
        let row = |it: &Pending| {
            let student = it.student_name.as_deref().unwrap_or("?");
            format!("{student} #{}: {}", it.student_id.as_deref().unwrap(), files(it))
        };
        let [zipped, wrapped, unpacked] = [".zip", "-wrapped.zip", ""].map(|form| {
            self.list(&[&format!("{name}{form}")], Bulk::Auto).iter().map(row).collect::<Vec<_>>()
        });
        assert_eq!((&zipped, &zipped), (&wrapped, &unpacked));
        zipped
    }
}

/// Each file with its text, or why there are none.
fn files(pending: &Pending) -> String {
    match pending.load() {
        Ok(submission) => {
            let shown = submission
                .files
                .iter()
                .map(|(name, file)| format!("{name}={}", String::from_utf8_lossy(&file.bytes)));
            shown.collect::<Vec<_>>().join(" ")
        }
        Err(LoadError::Invalid(why)) => format!("invalid: {why}"),
        Err(LoadError::Unreadable(why)) => format!("unreadable: {why}"),
        Err(LoadError::NeedsReview(why)) => format!("review: {why}"),
    }
}

#[test]
fn packing_and_litter_change_nothing() {
    let arrivals = Arrivals::made_by(
        r#"
        work = {'main.py': b'A', 'data/caf\u00e9.txt': b'\xef\xbb\xbfB\r\n'}
        litter = ['.DS_Store', '._main.py', '.git/HEAD', '__pycache__/main.pyc', '.ipynb_checkpoints/a.ipynb']
        wrapped = {'ada/hw 1/' + name: data for name, data in (work | dict.fromkeys(litter, b'x')).items()}
        download('ada', wrapped | {'__MACOSX/ada/._hw 1': b'x'})
        save('windows.ZIP', zipped({name.replace('/', '\\').replace('\u00e9', '@'): data for name, data in wrapped.items()})
            .replace(b'caf@', b'caf\x82'))
        save('stored.zip', zipped(work, zipfile.ZIP_STORED))
        save('ada.tar.gz', tarred({'./' + name: data for name, data in wrapped.items()}))
        save('renamed.zip', tarred(work))
        save('twice.zip', zipped({'out/inner.zip': zipped({'x.tgz': tarred(wrapped)})}))
        save('holder/work.zip', zipped(wrapped))
        "#,
    );
    for name in [
        "ada",
        "ada.zip",
        "windows.ZIP",
        "stored.zip",
        "ada.tar.gz",
        "renamed.zip",
        "twice.zip",
        "holder",
    ] {
        assert_eq!(arrivals.one(name), "data/café.txt=\u{feff}B\r\n main.py=A", "{name}");
    }
}

#[test]
fn an_archive_is_unpacked_only_where_it_is_the_work() {
    let arrivals = Arrivals::made_by(
        r#"
        save('report.zip', zipped({'report.pdf': 'R', 'code.zip': zipped({'hw/main.py': 'A'})}))
        save('data.zip', zipped({'main.py': 'A', 'data.zip': 'Z'}))
        save('make.zip', zipped({'hw/src/main.c': 'C'}))
        save('deep.zip', nested(4))
        "#,
    );
    assert_eq!(arrivals.one("report.zip"), "main.py=A report.pdf=R");
    assert_eq!(arrivals.one("data.zip"), "data.zip=Z main.py=A");
    assert_eq!(arrivals.one("make.zip"), "src/main.c=C");
    assert_eq!(arrivals.one("deep.zip"), "main.py=A");
}

#[test]
fn what_is_hostile_or_broken_is_invalid_and_says_why() {
    let arrivals = Arrivals::made_by(
        r#"
        good, zeros = zipped({'main.py': 'A' * 99}), bytes(17 << 20)
        bomb = zipped({'main.py': zeros})
        save('bomb.zip', bomb)
        save('inner-bomb.zip', zipped({f'{n}.zip': bomb.replace(b'main', b'%04d' % n) for n in range(200)}))
        save('bomb.tgz', tarred({'a.py': zeros, 'b.py': zeros}))
        save('header.tgz', tarred({'a' * (2 << 20): b''}))
        save('liar.zip', patched(bomb, 24, '<I', 10))
        start, end = bomb.index(b'PK\1\2'), bomb.index(b'PK\5\6')
        records = b''.join(bomb[start:end].replace(b'main', b'%04d' % n) for n in range(100))
        save('overlap.zip', bomb[:start] + records + struct.pack('<4s4H2IH', b'PK\5\6', 0, 0, 100, 100, len(records), start, 0))
        save('far.zip', patched(good, 42, '<I', 2**32 - 2))
        save('checksum.zip', patched(good, 16, '<I', 1))
        save('locked.zip', patched(good, 8, '<H', 1))
        save('link.zip', patched(good, 38, '<I', 0o120777 << 16))
        save('link.tgz', tarred({'main.py': b''}, tarfile.LNKTYPE))
        save('cut.zip', good[:-30])
        save('cut.tgz', tarred({'main.py': b'A'})[:-6])
        save('deep.zip', nested(5))
        save('many.zip', zipped({f'{n}.py': '' for n in range(2001)}))
        save('folders.zip', zipped({f'{n}/a/b/c.py': '' for n in range(600)}))
        save('names.zip', zipped({f'{n:0200}.py': '' for n in range(700)}))
        save('twice.zip', zipped([('a.py', 'A'), ('a.py', 'B')]))
        save('empty.zip', zipped({'__MACOSX/a': ''}))
        for name, path in dict(up='a/../../x', back='..\\x', root='/x', drive='C:\\x', long='x' * 256,
                               levels='a/' * 24 + 'x', control='a\x1b', both='main.py/x').items():
            save(name + '.zip', zipped({'main.py': 'A', path: 'B'}))
        for name in 'linked/notes.txt', 'piped/notes.txt', 'sparse/main.py':
            save(name, 'A')
        os.symlink('../sparse/main.py', 'linked/main.py')
        os.mkfifo('piped/data')
        os.mkfifo('pipe.zip')
        os.truncate('sparse/main.py', 1 << 36)
        save('cut.ipynb', notebook('x = 1')[:-5])
        save('blank.ipynb', notebook())
        "#,
    );
    for (names, reason) in [
        ("bomb.zip inner-bomb.zip bomb.tgz sparse", "more than 16 MB"),
        ("overlap.zip", "overlap"),
        ("liar.zip far.zip checksum.zip cut.zip cut.tgz", "is damaged"),
        ("locked.zip", "without a password"),
        ("header.tgz", "header is too long"),
        ("link.zip link.tgz linked", "is a link"),
        ("piped pipe.zip", "no ordinary file"),
        ("deep.zip", "more than 4 archives"),
        ("many.zip folders.zip", "more than 2000 files"),
        ("names.zip", "names add up"),
        ("twice.zip", "is there twice"),
        ("empty.zip", "has no files"),
        ("up.zip back.zip root.zip drive.zip", "leads out"),
        ("long.zip", "too long"),
        ("levels.zip", "too deep"),
        ("control.zip", "control character"),
        ("both.zip", "both a file and a folder"),
        ("cut.ipynb", "save it again"),
        ("blank.ipynb", "has no code"),
    ] {
        for name in names.split(' ') {
            let said = arrivals.one(name);
            assert!(said.starts_with("invalid: ") && said.contains(reason), "{name}: {said}");
        }
    }
}

#[test]
fn no_flipped_byte_of_a_zip_is_blamed_on_the_host() {
    let arrivals = Arrivals::made_by(
        r#"
        good = zipped({'main.py': 'print(1)' * 9, 'b/c': 'C'})
        for at in range(200):
            save(f'{at}.zip', good[:at] + bytes([good[at] ^ 255]) + good[at + 1:])
        "#,
    );
    for at in 0..200 {
        let said = arrivals.one(&format!("{at}.zip"));
        let is_refused = said.starts_with("invalid: ") || said.starts_with("review: ");
        assert!(is_refused || said.contains(&"print(1)".repeat(9)), "{said}");
    }
}

#[test]
fn a_notebook_becomes_a_script_that_runs() {
    let arrivals = Arrivals::made_by(
        r#"
        save('c.ipynb', notebook('# Mine\n%%writefile main.c\nA', '!cc main.c\n# Run it', '%%bash\n./a.out'))
        marked = notebook('print(1)', '#grade\nprint("A")', 'print(2)', ['#grade\r\n', 'print("""\\"\\\\\aé""")']).encode('utf-16')
        save('marked.zip', zipped({'hw/hw.ipynb': marked, 'hw/Untitled.ipynb': ''}))
        save('other.zip', zipped({'calc.py': 'A', 'draft.ipynb': '{'}))
        save('writes.ipynb', notebook('%%writefile util.py\nold', '%%writefile /content/util.py\nA', '#grade\nimport util',
            '%%writefile -a util.py\nB', '%%writefile ../out.py\nC'))
        save('draft.zip', zipped({'main.py': 'A', 'main.ipynb': notebook('B'), 'draft.ipynb': '{'}))
        "#,
    );
    assert_eq!(arrivals.one("draft.zip"), "main.py=A");
    assert_eq!(arrivals.one("other.zip"), "calc.py=A");
    assert_eq!(arrivals.one("c.ipynb"), "main.c=A\n");
    assert!(arrivals.one("writes.ipynb").starts_with("util.py=A\nB\n writes.py="));
    let script = arrivals.one("marked.zip");
    let run = Command::new("python3").args(["-c", &script["hw.py=".len()..]]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&run.stdout), "A\n\"\\\u{7}é\n", "{run:?}");
}

#[test]
fn moodle_is_split_by_participant() {
    let arrivals = Arrivals::made_by(
        r#"
        for name, joint in dict(folders='/', older='_/', flat='_').items():
            download(name, {f'{who}_assignsubmission_{plugin}{joint}{file}': data for who, plugin, file, data in [
                ('Ada King_11', 'file', '__init__.py', 'A'),
                ('Ada King_11', 'onlinetext', 'onlinetext.html', 'T'),
                ('Ada King_12', 'file', 'hw.zip', zipped({'hw/main.py': 'B'})),
                ('Eve_13', 'file', 'hw.zip', zipped({'Ada King_11_assignsubmission_file/main.py': 'E'})),
                ('Zo\u00eb_14', 'file', '.DS_Store', ''),
            ]} | {'grades.csv': ''})
        "#,
    );
    for form in ["folders", "older", "flat"] {
        let empty = "Zoë #14: invalid: The submission has no files. Submit the program's source.";
        let class =
            ["Ada King #11: __init__.py=A", "Ada King #12: main.py=B", "Eve #13: main.py=E", empty];
        assert_eq!(arrivals.class(form), class);
    }
}

#[test]
fn canvas_is_split_by_user() {
    let arrivals = Arrivals::made_by(
        r#"
        download('canvas', {'kingada_101_999_a.py': 'old', 'kingada_101_1000_a.py': 'A', 'kingada_101_7_b.py': 'B',
            'mallory_LATE_102_8_x_1_assignsubmission_file_a.py': 'M', 'typist_103_text.html': 'T'})
        "#,
    );
    let mallory = "mallory #102: x_1_assignsubmission_file_a.py=M";
    assert_eq!(
        arrivals.class("canvas"),
        ["kingada #101: a.py=A b.py=B", mallory, "typist #103: text.html=T"]
    );
}

#[test]
fn a_canvas_groups_number_is_no_id_and_a_files_number_is_none_either() {
    let arrivals = Arrivals::made_by(
        r#"
        download('mixed', {'ada_101_5001_main.py': 'A', 'eve_102_5002_101_5001_main.py': 'E',
            'lab_300_103_5003_main.py': 'L', 'red_2026_104_5004_a.py': 'R', 'red_2026_104_5005_b.py': 'S'})
        download('series', {'team_101_7001_5001_main.py': 'A', 'team_102_7002_5002_main.py': 'B'})
        download('numbered', {'ada_101_5001_20231_hw.py': 'A', 'ben_102_5002_20232_hw.py': 'B'})
        "#,
    );
    assert_eq!(
        arrivals.class("mixed"),
        [
            "ada #101: main.py=A",
            "eve #102: 101_5001_main.py=E",
            "lab_300 #103: main.py=L",
            "red_2026 #104: a.py=R b.py=S"
        ]
    );
    assert_eq!(
        arrivals.class("series"),
        ["team_101 #7001: main.py=A", "team_102 #7002: main.py=B"]
    );
    assert_eq!(arrivals.class("numbered"), ["ada #101: 20231_hw.py=A", "ben #102: 20232_hw.py=B"]);
}

#[test]
fn blackboard_gives_the_last_attempt_with_files() {
    let arrivals = Arrivals::made_by(
        r#"
        first, second, third = (f'Lab_1_a_king_attempt_2026-03-0{day}-10-00-00' for day in (1, 2, 3))
        who = 'Name: Ada King (a_king)\r\nComments:\r\nName: Eve (eve)\r\n'
        download('blackboard', {
            first + '.txt': who, first + '_old.zip': 'damaged',
            second + '.txt': who + f'\tOriginal filename: my lab.py\r\n\tFilename: {second}_my20lab.py\r\n',
            second + '_my20lab.py': 'A', third + '.txt': who,
            'Lab_1_b_ob_attempt_2026-03-01-10-00-00_main.py': 'B'})
        "#,
    );
    assert_eq!(
        arrivals.class("blackboard"),
        ["Ada King #a_king: my lab.py=A", "? #b_ob: main.py=B"]
    );
}

#[test]
fn in_a_download_one_student_fails_alone_and_its_damage_is_nobodys_zero() {
    let arrivals = Arrivals::made_by(
        r#"
        save('class.zip', patched(zipped({f'{who}_assignsubmission_file/{file}': data for who, file, data in [
            ('A_1', 'main.py', 'A'), ('B_2', '../A_1_assignsubmission_file/main.py', 'B'),
            ('C_3', 'main.py', bytes(17 << 20)), ('D_4', 'main.py', 'D')]}), 16, '<I', 1))
        "#,
    );
    let said: Vec<_> = arrivals.list(&["class.zip"], Bulk::Auto).iter().map(files).collect();
    assert_eq!(said[0], "main.py=A");
    assert!(said[1].starts_with("invalid") && said[1].contains("leads out"), "{said:?}");
    assert!(said[2].starts_with("invalid") && said[2].contains("16 MB"), "{said:?}");
    assert!(said[3].starts_with("unreadable: The bulk download is damaged"), "{said:?}");
}

#[test]
fn a_students_own_zip_makes_no_marks_for_others() {
    let arrivals = Arrivals::made_by(
        r#"
        forged = {f'{who}_assignsubmission_file/main.py': 'F' for who in ('Ada_1', 'Bob_2')}
        save('forged.zip', zipped(forged))
        save('mixed.zip', zipped(forged | {'main.py': 'E'}))
        save('inner.zip', zipped({'class.zip': zipped(forged)}))
        save('labs.zip', zipped({'lab_1_1_a.py': 'A', 'lab_2_1_b.py': 'B'}))
        save('rain.zip', zipped({f'{city}_2020_01_rain.csv': '' for city in 'abcdefghijkl'} | {'main.py': 'A'}))
        save('ada.py', 'A')
        "#,
    );
    for name in ["mixed.zip", "inner.zip", "labs.zip", "rain.zip"] {
        assert!(!arrivals.one(name).starts_with("invalid"), "{name}");
    }
    let names = |paths, bulk| -> Vec<_> {
        arrivals.list(paths, bulk).into_iter().map(|it| it.name).collect()
    };
    let both = &["forged.zip", "ada.py"][..];
    assert_eq!(names(both, Bulk::Auto), both);
    assert_eq!(names(&["forged.zip"], Bulk::Never), ["forged.zip"]);
    assert_eq!(names(both, Bulk::Always), ["Ada_1", "Bob_2", "ada.py"]);
    assert_eq!(names(&["mixed.zip"], Bulk::Always), ["Ada_1", "Bob_2", "main.py"]);
}

#[test]
fn names_are_unique_and_a_missing_path_is_an_error() {
    let arrivals =
        Arrivals::made_by("\n for name in 'a/main.py', 'b/main.py', 'c.py': save(name, 'A')");
    let listed = arrivals.list(&["a/main.py", "b/main.py", "b/main.py", "c.py"], Bulk::Auto);
    let root = format!("{}/", arrivals.0.path().display());
    let names: Vec<_> = listed.iter().map(|it| it.name.replace(&root, "")).collect();
    assert_eq!(names, ["a/main.py", "b/main.py", "b/main.py (2)", "c.py"]);
    let submissions = &[arrivals.0.path().join("d.py")];
    let missing = Listing { submissions, ..Listing::default() }.list().unwrap_err();
    assert!(missing.contains("can't find the submission"), "{missing}");
}

#[test]
fn four_thousand_students_load_from_several_threads() {
    let arrivals = Arrivals::made_by(
        "\n save('all.zip', zipped({f'S_{n}_assignsubmission_file/main.py': str(n) for n in range(4000)}))",
    );
    let class = arrivals.list(&["all.zip"], Bulk::Auto);
    assert_eq!(class.len(), 4000);
    let check =
        |it: &Pending| assert_eq!(files(it).strip_prefix("main.py="), it.student_id.as_deref());
    std::thread::scope(|scope| {
        for quarter in class.chunks(1000) {
            scope.spawn(move || quarter.iter().for_each(check));
        }
    });
}

#[test]
fn a_download_that_is_cut_short_is_nobodys_zero() {
    let arrivals = Arrivals::made_by(
        r#"
        for name, first in [('moodle', 'all/A_1_assignsubmission_file/main.py'),
                ('canvas', 'ada_101_5001_main.py'), ('own', 'lab_1_2_main.py')]:
            save(name + '.zip', zipped({first: 'A'})[:-30])
        "#,
    );
    let said = |names: &[&str], bulk| files(&arrivals.list(names, bulk)[0]);
    for (name, bulk) in
        [("moodle.zip", Bulk::Auto), ("canvas.zip", Bulk::Auto), ("own.zip", Bulk::Always)]
    {
        assert!(said(&[name], bulk).starts_with("unreadable: The bulk download is"), "{name}");
    }
    assert!(said(&["own.zip"], Bulk::Auto).starts_with("invalid"));
    assert!(said(&["moodle.zip", "own.zip"], Bulk::Auto).starts_with("invalid"));
    assert!(said(&["moodle.zip"], Bulk::Never).starts_with("invalid"));
}
