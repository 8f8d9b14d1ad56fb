//! A job is refused in one short line, or it is safe to act on and survives being sent again.

#![no_main]

use std::ffi::CString;
use std::path::{Component, Path};

use jaild_protocol::{Job, LimitSet, Limits};

fn stays_inside(name: &str) -> bool {
    let is_plain = |part| matches!(part, Component::Normal(_));
    !name.is_empty() && !name.contains('\0') && Path::new(name).components().all(is_plain)
}

fn check_accepted(job: &Job) {
    assert!(!job.argv[0].is_empty());
    let words = job.argv.iter().chain(job.env.keys()).chain(job.env.values());
    words.for_each(|word| assert!(CString::new(word.as_str()).is_ok()));
    assert!(job.files.iter().all(|file| stays_inside(&file.name)));
    assert!(job.collect.iter().all(|name| name == "." || stays_inside(name)));
    assert!(job.files.iter().all(|file| file.size <= job.upload_size()));
    assert!(job.limits.iter().all(|(limit, amount)| amount >= limit.minimum()));

    let ceilings = LimitSet::built_in_ceilings();
    let fits = job.limits.iter().all(|(limit, amount)| Some(amount) <= ceilings.get(limit));
    assert_eq!(Limits::resolve(&job.limits, &LimitSet::default(), &ceilings).is_ok(), fits);

    let again = Job::parse(&serde_json::to_vec(job).unwrap()).unwrap();
    assert_eq!((&again.argv, &again.env), (&job.argv, &job.env));
    assert_eq!(again.upload_size(), job.upload_size());
    assert!(!fits || again.limits == job.limits);
}

libfuzzer_sys::fuzz_target!(|payload: &[u8]| match Job::parse(payload) {
    Ok(job) => check_accepted(&job),
    Err(refusal) => {
        assert!(!refusal.message.contains(char::is_control));
        assert!(refusal.message.len() < 8192);
    }
});
