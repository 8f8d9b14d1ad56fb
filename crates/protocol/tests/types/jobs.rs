use jaild_protocol::{FileSpec, FolderSource, Job, MountSpec, RefusalKind};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::assert_says;

fn parse_with(keys: &str) -> Result<Job, jaild_protocol::Refusal> {
    Job::parse(format!(r#"{{"v": 1, "argv": ["true"], {keys}}}"#).as_bytes())
}

fn jobs() -> impl Strategy<Value = Job> {
    let word = "[^\0]{1,12}";
    let files = vec(("d/[a-z]{1,4}", any::<u64>(), any::<bool>()), 0..4);
    let parts = (vec(word, 1..4), btree_map("[A-Z]{1,4}", word, 0..3), files, any::<i32>());
    parts.prop_map(|(argv, env, files, priority)| {
        let mut job = Job::new(argv);
        (job.env, job.priority) = (env, priority);
        for (name, size, executable) in files {
            let mut file = FileSpec::file(name, size);
            file.executable = executable;
            job.files.push(file);
        }
        job
    })
}

#[test]
fn a_plain_job_is_only_its_version_and_command() {
    assert_eq!(serde_json::to_string(&Job::new(["true"])).unwrap(), r#"{"v":1,"argv":["true"]}"#);
}

#[test]
fn an_empty_list_is_an_empty_object() {
    assert_eq!(parse_with(r#""env": [], "limits": []"#), Ok(Job::new(["true"])));
}

#[test]
fn a_bad_key_is_refused_with_its_reason() {
    for (keys, reason) in [
        (r#""memory": 1"#, "unknown field `memory`"),
        (r#""limits": {"wall": 1}"#, "unknown limit 'wall'"),
        (r#""env": {"A": 1}"#, "must be a string"),
        (r#""env": {"A=B": ""}"#, "without '='"),
        (r#""env": {"A": "\u0000"}"#, "NUL"),
        (r#""files": [{"name": "../a", "size": 1}]"#, "leads out"),
        (r#""files": [{"name": "a", "size": -1}]"#, "files[0].size"),
        (r#""files": [{"name": "a"}, {"name": "a/b"}]"#, "both as a file and as a folder"),
        (r#""files": [{"name": "a", "folder": true, "size": 1}]"#, "has a size"),
        (r#""files": [{"name": "a", "mtime": 1e30}]"#, "out of range"),
        (r#""collect": ["/etc"]"#, "is absolute"),
        (r#""stdin": true, "stdin_size": 1"#, "can't go with stdin"),
        (r#""typed_input": {"unit": "line", "sign": "|"}"#, "needs stdin_size"),
        (
            r#""stdin_size": 1, "typed_input": {"unit": "line", "sign": "ééééééééé"}"#,
            "at most 16 bytes",
        ),
        (r#""deny": ["spawn"], "allow": ["spawn"]"#, "both allowed and denied"),
    ] {
        let refusal = parse_with(keys).unwrap_err();
        assert_eq!(refusal.kind, RefusalKind::Request);
        assert_says(refusal, reason);
    }
}

#[test]
fn a_bad_payload_is_refused_with_its_reason() {
    for (payload, reason) in [
        (r#"[1, ["true"]]"#, "must be a JSON object"),
        (r#"{"v": 1, "argv": []}"#, "no command"),
        (r#"{"v": 2, "argv": ["true"], "new": 1}"#, "version 1, not 2"),
        (r#"{"v": 1, "argv": ["true"]} {}"#, "trailing"),
    ] {
        assert_says(Job::parse(payload.as_bytes()).unwrap_err(), reason);
    }
}

#[test]
fn implied_folders_count_as_files() {
    let mut job = Job::new(["true"]);
    job.files = (0..Job::MAX_FILES / 2).map(|n| FileSpec::file(format!("{n}/a"), 0)).collect();
    assert_eq!(job.check(), Ok(()));
    job.files.push(FileSpec::file("last", 0));
    assert_says(job.check().unwrap_err(), "more than 10000");
}

#[test]
fn a_link_in_work_must_lead_into_a_mount() {
    let check = |target: &str, program| {
        let (mut job, mut link) = (Job::new(["true"]), FileSpec::file("link", 0));
        (link.link, link.program) = (Some(target.into()), program);
        (job.files, job.mounts) = (vec![link], vec![MountSpec::new("/data", FolderSource::Passed)]);
        job.check()
    };
    assert_eq!(check("/data/a/b", false), Ok(()));
    assert_says(check("/data/a/b", true).unwrap_err(), "a target in a mount");
    for target in ["/usr/a", "/data", "/data2/a", "/data/../usr", "/data//a", "data/a"] {
        assert_says(check(target, false).unwrap_err(), "a target in a mount");
    }
}

#[test]
fn allow_and_deny_are_short_lists() {
    let mut job = Job::new(["true"]);
    job.deny = vec!["spawn".into(); Job::MAX_CAPABILITIES];
    assert_eq!(job.check(), Ok(()));
    job.deny.push("spawn".into());
    assert_says(job.check().unwrap_err(), "at most 64");
}

proptest! {
    #[test]
    fn a_job_survives_the_wire(job in jobs()) {
        let exact: u128 = job.files.iter().map(|file| u128::from(file.size)).sum();
        prop_assert_eq!(job.upload_size(), u64::try_from(exact).unwrap_or(u64::MAX));
        prop_assert_eq!(Job::parse(&serde_json::to_vec(&job).unwrap()), Ok(job));
    }

    #[test]
    fn a_damaged_job_is_sound_or_gets_a_printable_refusal(job in jobs(), at: Index, byte: u8) {
        let mut payload = serde_json::to_vec(&job).unwrap();
        *at.get_mut(&mut payload) = byte;
        match Job::parse(&payload) {
            Ok(job) => prop_assert_eq!(job.check(), Ok(())),
            Err(refusal) => {
                prop_assert_eq!(refusal.kind, RefusalKind::Request);
                prop_assert!(!refusal.message.chars().any(char::is_control));
            }
        }
    }
}
