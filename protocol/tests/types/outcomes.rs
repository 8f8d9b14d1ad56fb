use jaild_protocol::{Outcome, Refusal, Verdict};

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
    let json = r#"{"error":{"kind":"busy","message":"full"}}"#;
    assert_eq!(serde_json::to_string(&Refusal::busy("full")).unwrap(), json);
    assert_eq!(serde_json::from_str::<Refusal>(json).unwrap(), Refusal::busy("full"));
}
