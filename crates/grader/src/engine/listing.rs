//! Runs a case before any submission, where its points depend on the tests that it reports.

use std::sync::Arc;

use jaild_protocol::client::Concurrency;
use jaild_protocol::text::quoted;

use super::Suite;
use super::harness::junit::Test;
use super::references::ReferenceCheck;
use super::result::CaseResult;
use crate::submission::Solution;
use crate::{Jails, Result};

impl Suite {
    /// The tests that count, by the first reference solution that reports any. The inner error
    /// says why there is none.
    pub fn list_tests(&self, index: usize, jails: &Jails) -> Result<Result<Vec<Test>, String>> {
        self.first_of_references(index, jails, |solution, own| {
            let listed = self.recipe.harness.listed(own.tests.as_ref()?, solution)?;
            Some(listed.into_iter().cloned().collect())
        })
    }

    /// What a right submission scores in the case's `results.json`. Without a reference solution,
    /// an empty submission may show it.
    pub fn full_score(&self, index: usize, jails: &Jails) -> Result<Result<f64, String>> {
        if !self.references.is_empty() {
            return self
                .first_of_references(index, jails, |_, own| own.results.as_ref()?.full_score());
        }
        let empty = Solution { files: self.empty(jails), ..Solution::default() };
        let found = jails.on_one_host(Concurrency::Single, |host| {
            let Ok(prepared) = self.recipe.prepare(&empty, jails, host)? else { return Ok(None) };
            Ok(self.cases[index].evaluate(&prepared, &self.checkers, host)?.results)
        })?;
        Ok(found.and_then(|results| results.sure_maximum()).ok_or_else(String::new))
    }

    pub(super) fn has_hidden_results(&self, index: usize, jails: &Jails) -> Result<bool> {
        let read = |_: &Solution, own: &CaseResult| Some(own.results.as_ref()?.has_hidden_tests());
        Ok(self.first_of_references(index, jails, read)? == Ok(true))
    }

    fn first_of_references<T>(
        &self,
        index: usize,
        jails: &Jails,
        read: impl Fn(&Solution, &CaseResult) -> Option<T>,
    ) -> Result<Result<T, String>> {
        let references = ReferenceCheck { suite: self, jails, language: None };
        jails.on_one_host(Concurrency::Single, |host| {
            let mut why_not = None;
            for (number, solution) in self.references.iter().enumerate() {
                let place = (number, host.id().to_owned());
                let cause = match references.built(&place, host)? {
                    Err(rejection) => rejection.message,
                    Ok(built) => {
                        let run = || {
                            self.cases[index].evaluate(&built, &self.checkers, host).map(Arc::new)
                        };
                        let own = self.reference_runs.results.get((place, index), run)?;
                        if let Some(found) = read(solution, &own) {
                            return Ok(Ok(found));
                        }
                        format!("{}\n{}", own.mark.message, own.mark.output)
                    }
                };
                why_not.get_or_insert(format!(
                    "{} fails: {}",
                    quoted(&solution.name),
                    cause.trim()
                ));
            }
            Ok(Err(why_not.unwrap_or_default()))
        })
    }
}
