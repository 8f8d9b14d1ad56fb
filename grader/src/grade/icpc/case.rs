//! One program on one case.

use std::fs;
use std::sync::OnceLock;

use jaild_protocol::client::{Captured, Input, Request};
use jaild_protocol::text::quoted;
use jaild_protocol::{Job, Outcome, OutputPolicy, Verdict, explain};

use super::Problem;
use super::data::{Case, Worth};
use super::package::unreadable;
use crate::Program;
use crate::grade::validator::{Breakdown, Data, Question, Ruling, ensure_not_cancelled, open};
use crate::grade::{CaseMark, Difference, GradeVerdict, Jails, Ungradable};

/// How many characters of a failed case's stderr are kept, from its end.
const MAX_STDERR: usize = 2000;

/// A program's results. Each case runs once, when it is first asked for.
pub struct Attempt<'a> {
    pub problem: &'a Problem,
    pub program: &'a Program,
    pub jails: &'a Jails<'a>,
    results: Vec<OnceLock<Result<CaseMark, Ungradable>>>,
}

/// What a run showed, before anyone is blamed for a validator that broke down.
pub struct Finding {
    pub run: Captured,
    /// The run's own failure decides, unless the validator broke down through its own fault.
    pub has_failed: bool,
    pub ruling: Result<Ruling, Breakdown>,
    pub difference: Option<Difference>,
}

impl Case {
    pub fn question(&self) -> Question<'_> {
        let (input, answer) = (Data::Path(&self.input), Data::Path(&self.answer));
        Question { input, answer, arguments: &self.validator_arguments }
    }

    pub fn mark(&self, verdict: GradeVerdict, message: &str) -> CaseMark {
        let points = self.worth.bound().unwrap_or(1.0);
        let mut mark = CaseMark::new(&self.name, points, verdict, message);
        (mark.hidden, mark.group) = (self.hidden, Some(self.group.clone()));
        mark
    }

    /// That of an accepted output.
    fn score(&self, ruling: &Ruling) -> Result<f64, String> {
        match (self.worth, ruling.score, ruling.multiplier) {
            (Worth::Fixed(points), ..) => Ok(points),
            (_, Some(_), Some(_)) => {
                Err("wrote both score.txt and score_multiplier.txt: write only one".into())
            }
            (Worth::AtMost(most), Some(score), _) if !(0.0..=most + 1e-6).contains(&score) => {
                Err(format!("gave a score of {score}: keep it from 0 to {most}"))
            }
            (_, Some(score), _) => Ok(score),
            (Worth::AtMost(points) | Worth::Unbounded(Some(points)), None, share) => {
                Ok(points * share.unwrap_or(1.0))
            }
            (Worth::Unbounded(None), None, _) => {
                Err("wrote no score.txt: write one, or give the group a max_score".into())
            }
        }
    }
}

impl<'a> Attempt<'a> {
    pub fn new(problem: &'a Problem, program: &'a Program, jails: &'a Jails<'a>) -> Self {
        let results = problem.data.cases.iter().map(|_| OnceLock::new()).collect();
        Self { problem, program, jails, results }
    }

    pub fn has_run(&self, index: usize) -> bool {
        self.results[index].get().is_some()
    }

    pub fn case(&self, index: usize) -> Result<CaseMark, Ungradable> {
        self.results[index].get_or_init(|| self.judge(index)).clone()
    }

    /// Even those that an earlier failure would skip.
    pub fn every_case(&self) -> Result<Vec<CaseMark>, Ungradable> {
        let all: Vec<_> = (0..self.results.len()).collect();
        self.jails.map(&all, |index| self.case(*index)).into_iter().collect()
    }

    /// The program's job, as yet with no input.
    pub fn request<'r>(&self, case: &Case) -> Request<'r> {
        let mut job = Job::new(&case.arguments);
        job.limits = self.problem.limits.submission.clone();
        job.on_output_limit = OutputPolicy::Kill;
        Request { files: case.files.clone(), ..Request::new(job) }
    }

    /// The time limit comes before any other failure, even if the program ended by itself.
    pub fn hold_to_time_limit(&self, outcome: &mut Outcome) {
        let limit = self.problem.limits.cpu_ms;
        let has_ended = matches!(outcome.verdict, Verdict::Ok | Verdict::Exit | Verdict::Signal);
        if has_ended && outcome.cpu_ms > limit as f64 {
            (outcome.verdict, outcome.message) = (Verdict::CpuTime, explain::cpu_time(limit));
        }
    }

    fn judge(&self, index: usize) -> Result<CaseMark, Ungradable> {
        let case = &self.problem.data.cases[index];
        let finding = self.find(case)?;
        let ruling = match finding.ruling.clone() {
            Ok(ruling) => ruling,
            Err(breakdown) if self.problem.proof(index, self.jails)?.excuses(&breakdown) => {
                breakdown.into_rejection()
            }
            Err(breakdown) => return Err(case.unproven(&breakdown)),
        };
        let Finding { run: Captured { outcome, .. }, has_failed, difference, .. } = finding;
        let (verdict, message) = match (has_failed, ruling.accepted, &*ruling.team_message) {
            (true, ..) => (GradeVerdict::Run(outcome.verdict), &*outcome.message),
            (_, true, message) => (GradeVerdict::Accepted, message),
            (_, false, "") => (GradeVerdict::WrongAnswer, "The checker rejected the output."),
            (_, false, message) => (GradeVerdict::WrongAnswer, message),
        };
        let mut mark = case.mark(verdict, message);
        if verdict == GradeVerdict::Accepted {
            mark.score = case.score(&ruling).map_err(|why| {
                Ungradable::Assignment(format!(
                    "on the case {}, the validator {why}",
                    quoted(&case.name)
                ))
            })?;
        } else {
            mark.score = case.reject_score;
            mark.message.extend(case.hint.iter().map(|hint| format!("\nHint: {}", hint.trim())));
            let said = outcome.stderr.text.as_deref().unwrap_or_default();
            let start = said.char_indices().nth_back(MAX_STDERR).map_or(0, |(start, _)| start);
            mark.output = said[start..].into();
        }
        (mark.difference, mark.staff_note) = (difference, ruling.judge_message);
        (mark.wall_ms, mark.cpu_ms) = (outcome.wall_ms, outcome.cpu_ms);
        Ok(mark)
    }

    pub fn find(&self, case: &Case) -> Result<Finding, Ungradable> {
        if self.problem.manifest.is_interactive {
            return self.interact(case);
        }
        let input = open(&case.input)?;
        let request = Request { input: Input::File(&input), ..self.request(case) };
        let mut run = self.jails.with(|connection| self.program.capture(connection, &request))?;
        ensure_not_cancelled(&run.outcome)?;
        self.hold_to_time_limit(&mut run.outcome);
        let has_failed = run.outcome.verdict != Verdict::Ok;
        let accepted = Ruling { accepted: true, ..Ruling::default() };
        let mut finding = Finding { run, has_failed, ruling: Ok(accepted), difference: None };
        if has_failed {
            return Ok(finding);
        }
        if let Some(comparison) = &case.comparison {
            let answer = fs::read(&case.answer).map_err(unreadable(&case.answer))?;
            if let Some((team_message, lines)) = comparison.compare(&answer, &finding.run.stdout) {
                finding.ruling = Ok(Ruling { team_message, ..Ruling::default() });
                finding.difference = Some(lines);
            }
        }
        for validator in &self.problem.validators {
            let output = Data::Bytes(&finding.run.stdout);
            finding.ruling = validator.rule(&case.question(), output, self.jails)?;
            if !finding.is_accepted() {
                break;
            }
        }
        Ok(finding)
    }
}

impl Finding {
    pub fn is_accepted(&self) -> bool {
        !self.has_failed && self.ruling.as_ref().is_ok_and(|ruling| ruling.accepted)
    }
}
