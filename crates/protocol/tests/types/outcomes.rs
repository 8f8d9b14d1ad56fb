use jaild_protocol::{Outcome, Refusal, RefusalCode, Verdict};

#[test]
fn no_job_can_exit_with_the_status_of_a_refusal() {
    for (verdict, exit_code, signal_number, status) in [
        (Verdict::Ok, Some(0), None, 0),
        (Verdict::Exit, Some(3), None, 3),
        (Verdict::Exit, Some(71), None, 1),
        (Verdict::Disk, Some(71), None, 1),
        (Verdict::Signal, None, Some(11), 139),
        (Verdict::CpuTime, None, Some(9), 124),
        (Verdict::Memory, Some(0), None, 137),
    ] {
        let mut outcome = Outcome::default();
        outcome.verdict = verdict;
        (outcome.exit_code, outcome.signal_number) = (exit_code, signal_number);
        assert_eq!(outcome.exit_status(), status, "{outcome:?}");
    }
}

#[test]
fn a_refusal_is_wrapped_in_error() {
    for (code, json) in [
        (RefusalCode::QueueFull, r#"{"error":{"kind":"busy","code":"queue_full","message":"m"}}"#),
        (RefusalCode::Starved, r#"{"error":{"kind":"host","code":"starved","message":"m"}}"#),
        (
            RefusalCode::Restarting,
            r#"{"error":{"kind":"busy","code":"restarting","message":"m","restarting":true}}"#,
        ),
    ] {
        assert_eq!(serde_json::to_string(&Refusal::new(code, "m")).unwrap(), json);
        assert_eq!(serde_json::from_str::<Refusal>(json).unwrap(), Refusal::new(code, "m"));
    }
}

#[test]
fn a_code_that_is_missing_or_unknown_follows_from_the_kind() {
    for (keys, code) in [
        (r#""kind": "request""#, RefusalCode::Invalid),
        (r#""kind": "host", "code": null"#, RefusalCode::HostFault),
        (r#""kind": "busy", "code": "from_the_future""#, RefusalCode::Busy),
        (r#""kind": "busy", "restarting": true"#, RefusalCode::Restarting),
        (r#""kind": "host", "code": "too_large""#, RefusalCode::HostFault),
    ] {
        let json = format!(r#"{{"error": {{{keys}, "message": "m"}}}}"#);
        assert_eq!(serde_json::from_str::<Refusal>(&json).unwrap(), Refusal::new(code, "m"));
    }
}
