//! One line of `doctor`'s report.

use serde::Serialize;

use crate::base::text;
use crate::cli::output::{self, BAD, BOLD, DOUBTFUL, FAINT, GOOD, PLAIN};
use crate::secrets::scrub;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ok,
    Warning,
    Problem,
}

/// What was found about one subject.
#[derive(Serialize)]
pub struct Check {
    subject: String,
    pub verdict: Verdict,
    finding: String,
    remedy: Option<String>,
}

impl Check {
    pub fn new(verdict: Verdict, subject: &str, finding: impl ToString) -> Self {
        Self {
            subject: subject.to_owned(),
            verdict,
            finding: text::one_line(&scrub(&finding.to_string()), 1500),
            remedy: None,
        }
    }

    pub fn with_remedy(self, remedy: impl Into<String>) -> Self {
        Self {
            remedy: Some(remedy.into()),
            ..self
        }
    }

    pub fn show(&self) {
        let mark = match self.verdict {
            Verdict::Ok => (GOOD, "ok    "),
            Verdict::Warning => (DOUBTFUL, "warn  "),
            Verdict::Problem => (BAD, "FAIL  "),
        };
        let finding = format!(": {}", self.finding);
        output::say_styled(&[mark, (BOLD, &self.subject), (PLAIN, &finding)]);
        if let Some(remedy) = &self.remedy {
            output::say_styled(&[(FAINT, "      remedy: "), (PLAIN, remedy)]);
        }
    }
}
