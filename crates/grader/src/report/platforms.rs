//! The `results.json` of Gradescope and of PrairieLearn. Each describes one submission.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::redact::{for_platform, never_ran};
use super::summary::fraction;
use super::text::{self, TEXT_LIMIT, block, case_feedback, verdict_words, write_json};
use crate::{CaseMark, Mark};

/// PrairieLearn refuses a file above 1 MiB.
const PRAIRIELEARN_BYTES: usize = 1_000_000;

pub fn gradescope(out: &mut dyn Write, whole: &Mark) -> io::Result<()> {
    let mark = for_platform(whole.clone());
    let mut results = json!({
        "output": block(&mark.message, TEXT_LIMIT),
        "output_format": "text",
        "test_output_format": "text",
        "test_name_format": "text",
        "stdout_visibility": "hidden",
    });
    if let Some(score) = mark.score {
        // Only the staff see a hidden test here, so it keeps its name.
        let tests = mark.cases.iter().zip(&whole.cases).map(|(case, named)| {
            json!({
                "name": text::name(&named.name),
                "name_format": "text",
                "score": case.score,
                "max_score": case.max_score,
                "status": if case.is_accepted() { "passed" } else { "failed" },
                "output": feedback(case, TEXT_LIMIT),
                "output_format": "text",
                "visibility": if case.hidden { "hidden" } else { "visible" },
            })
        });
        results["score"] = score.into();
        results["tests"] = tests.collect();
    }
    write_json(out, &results)
}

pub fn prairielearn(out: &mut dyn Write, whole: &Mark) -> io::Result<()> {
    let mark = for_platform(whole.clone());
    let message = block(&mark.message, TEXT_LIMIT);
    let Some(score) = fraction(&mark) else {
        return write_json(out, &json!({"gradable": false, "message": message}));
    };
    if never_ran(&mark) {
        // A format error loses its line ends, so the message carries what is longer.
        let reason = message.lines().next().unwrap_or(verdict_words(mark.verdict));
        let more = if message.contains('\n') { message.as_str() } else { "" };
        let results = json!({"gradable": false, "format_errors": [reason], "message": more});
        return write_json(out, &results);
    }
    let mut results = json!({"gradable": true, "score": score, "message": message});
    for limit in [TEXT_LIMIT, 5000, 2000, 500, 200, 50] {
        results["tests"] = mark.cases.iter().map(|case| prairielearn_test(case, limit)).collect();
        let mut file = Vec::new();
        write_json(&mut file, &results)?;
        if file.len() <= PRAIRIELEARN_BYTES {
            return out.write_all(&file);
        }
    }
    let passed = mark.cases.iter().filter(|case| case.is_accepted()).count();
    let message =
        format!("{passed} of {} cases passed, too many to list.\n{message}", mark.cases.len());
    write_json(out, &json!({"gradable": true, "score": score, "message": message.trim_end()}))
}

fn prairielearn_test(case: &CaseMark, limit: usize) -> Value {
    json!({
        "name": text::name(&case.name),
        "points": case.score,
        "max_points": case.max_score,
        "message": verdict_words(Some(case.verdict)),
        "output": case_feedback(case, limit),
    })
}

/// A case's feedback, or its verdict if it failed without any.
fn feedback(case: &CaseMark, limit: usize) -> String {
    let feedback = case_feedback(case, limit);
    if feedback.is_empty() && !case.is_accepted() {
        return verdict_words(Some(case.verdict)).into();
    }
    feedback
}
