//! What use has taught: which tool a query led to, and which tools work. Being shown teaches nothing.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use super::analysis::{self, Term};
use super::simd::widest;
use super::vectors::{Direction, Meaning};
use crate::base::ToolId;

const LESSONS: usize = 2000;
const HALF_LIFE_MS: f32 = 30.0 * 86_400_000.0;
/// The most that a lesson gives for a related query, and on top of that for the same query.
const RELATED: f32 = 0.25;
const REPEATED: f32 = 0.3;
/// Enough to decide between twins. More costs the tools that have no history more than it gains for the others.
const HABIT: f32 = 0.005;
/// Queries no more alike than this have nothing in common.
const UNRELATED: f32 = 0.25;
/// So many of a tool's lessons speak for it, since it may have other uses too.
const NEAREST_LESSONS: usize = 5;

/// A count that halves each month.
#[derive(Clone, Copy, Default)]
struct Fading {
    count: f32,
    at: i64,
}

impl Fading {
    fn at(self, now: i64) -> f32 {
        self.count * ((self.at - now).min(0) as f32 / HALF_LIFE_MS).exp2()
    }

    fn add(&mut self, now: i64) {
        *self = Self {
            count: self.at(now) + 1.0,
            at: now,
        };
    }
}

/// A query, in the forms that it is compared in.
#[derive(Clone)]
pub struct Question {
    text: Arc<str>,
    /// Sorted.
    terms: Arc<[Term]>,
    direction: Option<(Arc<str>, Direction)>,
}

impl Question {
    pub fn new(text: &str, meaning: Option<&Meaning>) -> Self {
        let mut terms = Vec::new();
        analysis::words(&analysis::normalised(text), |word| {
            terms.extend(analysis::stem(word).map(|stem| analysis::term(&stem)))
        });
        terms.sort_unstable();
        terms.dedup();
        Self {
            text: text.into(),
            terms: terms.into(),
            direction: meaning.map(|it| (Arc::clone(&it.model), it.direction.clone())),
        }
    }

    #[inline(always)]
    fn likeness(&self, other: &Self) -> f32 {
        match (&self.direction, &other.direction) {
            (Some((model, direction)), Some((other_model, other))) if model == other_model => {
                direction.dot(other)
            }
            _ => {
                let shared = self
                    .terms
                    .iter()
                    .filter(|term| other.terms.binary_search(term).is_ok())
                    .count();
                shared as f32 / ((self.terms.len() * other.terms.len()).max(1) as f32).sqrt()
            }
        }
    }
}

struct Lesson {
    question: Question,
    tool_id: ToolId,
    times: Fading,
}

#[derive(Default)]
struct Record {
    successes: Fading,
    failures: Fading,
    workspaces: HashMap<String, Fading>,
}

#[derive(Default)]
pub struct Learning {
    /// Oldest first.
    lessons: VecDeque<Lesson>,
    records: HashMap<ToolId, Record>,
}

/// What the lessons say for one tool.
#[derive(Clone, Copy, Default)]
pub(super) struct Lift {
    /// Of the query to the centre of the nearest lessons.
    likeness: f32,
    /// From 0 to 1, and a half for one fresh lesson.
    confidence: f32,
    repeated: f32,
}

impl Lift {
    /// `lessons` are one tool's, each with its likeness to the query.
    #[inline(always)]
    fn of(mut lessons: Vec<(f32, &Lesson)>, now: i64) -> Self {
        lessons.sort_by(|a, b| b.0.total_cmp(&a.0));
        lessons.truncate(NEAREST_LESSONS);
        let (mut towards, mut square, mut evidence, mut repeated) = (0.0, 0.0, 0.0, 0f32);
        for (at, (likeness, lesson)) in lessons.iter().enumerate() {
            let times = lesson.times.at(now);
            (towards, square, evidence) =
                (towards + likeness, square + 1.0, evidence + times.min(3.0));
            repeated = repeated.max(REPEATED * ramp(*likeness, 0.9, 0.99) * ramp(times, 0.5, 3.0));
            for (_, earlier) in &lessons[..at] {
                square += 2.0 * lesson.question.likeness(&earlier.question).max(0.0);
            }
        }
        Self {
            likeness: towards / f32::sqrt(square),
            confidence: evidence / (evidence + 1.0),
            repeated,
        }
    }

    /// The better some tool fits the query without lessons, at `best_fit`, the nearer to it other queries must be.
    pub fn against(self, best_fit: f32) -> f32 {
        let related =
            (self.confidence * (self.likeness - UNRELATED - 0.5 * best_fit)).clamp(0.0, RELATED);
        let doubt = 1.0 - ramp(best_fit, 0.55, 0.75);
        related * doubt.max(ramp(self.repeated, 0.0, 0.15)) + self.repeated
    }
}

fn ramp(value: f32, from: f32, to: f32) -> f32 {
    ((value - from) / (to - from)).clamp(0.0, 1.0)
}

impl Learning {
    /// `question` led to a successful call of `tool_id`.
    pub fn teach(&mut self, question: Question, tool_id: ToolId, at: i64) {
        // A change of mind must be able to win over what was chosen for this query before.
        for rival in self
            .lessons
            .iter_mut()
            .filter(|it| it.question.text == question.text && it.tool_id != tool_id)
        {
            rival.times.count = rival.times.count.min(3.0) / 2.0;
        }
        let earlier = self
            .lessons
            .iter()
            .position(|it| it.tool_id == tool_id && it.question.text == question.text);
        let mut times = earlier
            .and_then(|at| self.lessons.remove(at))
            .map(|lesson| lesson.times)
            .unwrap_or_default();
        times.add(at);
        if self.lessons.len() == LESSONS {
            self.lessons.pop_front();
        }
        self.lessons.push_back(Lesson {
            question,
            tool_id,
            times,
        });
    }

    pub fn note_call(
        &mut self,
        tool_id: &ToolId,
        succeeded: bool,
        workspace: Option<&str>,
        at: i64,
    ) {
        let record = self.records.entry(tool_id.clone()).or_default();
        if succeeded {
            &mut record.successes
        } else {
            &mut record.failures
        }
        .add(at);
        if let Some(workspace) = workspace.filter(|_| succeeded) {
            record
                .workspaces
                .entry(workspace.to_owned())
                .or_default()
                .add(at);
        }
    }

    pub(super) fn lifts(&self, question: &Question, now: i64) -> HashMap<&str, Lift> {
        widest(
            #[inline(always)]
            || {
                let (mut by_tool, mut lifts) = (HashMap::<&str, Vec<_>>::new(), HashMap::new());
                for lesson in &self.lessons {
                    let likeness = question.likeness(&lesson.question);
                    if likeness > UNRELATED {
                        by_tool
                            .entry(&lesson.tool_id)
                            .or_default()
                            .push((likeness, lesson));
                    }
                }
                for (tool_id, lessons) in by_tool {
                    lifts.insert(tool_id, Lift::of(lessons, now));
                }
                lifts
            },
        )
    }

    /// From -0.005 for a tool that keeps failing to 0.0075 for one that keeps working in this workspace.
    pub(super) fn prior(&self, tool_id: &str, workspace: Option<&str>, now: i64) -> f32 {
        let Some(record) = self.records.get(tool_id) else {
            return 0.0;
        };
        let (successes, failures) = (record.successes.at(now), record.failures.at(now));
        let here = workspace
            .and_then(|workspace| record.workspaces.get(workspace))
            .map_or(0.0, |count| count.at(now));
        HABIT * ((successes - failures) / (successes + failures + 5.0) + 0.5 * here / (here + 5.0))
    }

    /// The remembered queries that `model` has not read.
    pub fn unread_by(&self, model: &str) -> Vec<Arc<str>> {
        let is_unread = |lesson: &&Lesson| {
            lesson
                .question
                .direction
                .as_ref()
                .is_none_or(|(other, _)| **other != *model)
        };
        self.lessons
            .iter()
            .filter(is_unread)
            .map(|lesson| Arc::clone(&lesson.question.text))
            .collect()
    }

    pub fn attach(&mut self, text: &str, model: &Arc<str>, direction: &Direction) {
        for lesson in self
            .lessons
            .iter_mut()
            .filter(|lesson| *lesson.question.text == *text)
        {
            lesson.question.direction = Some((Arc::clone(model), direction.clone()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lessons_that_surround_a_query_count_for_more_and_give_way_to_a_good_fit() {
        let lift = |lessons: &[&str], best_fit| {
            let mut learning = Learning::default();
            lessons
                .iter()
                .for_each(|text| learning.teach(Question::new(text, None), "s::t".into(), 0));
            learning.lifts(&Question::new("weather forecast", None), 0)["s::t"].against(best_fit)
        };
        let (one, both) = (["weather map"], ["weather map", "rain forecast"]);
        assert!(lift(&one, 0.3) > 0.0 && lift(&both, 0.3) > 2.0 * lift(&one, 0.3));
        assert_eq!([lift(&one, 0.5), lift(&both, 0.75)], [0.0; 2]);
    }
}
