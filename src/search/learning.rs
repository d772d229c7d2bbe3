//! What use has taught: which tool a query led to, and which tools work. Being shown teaches nothing.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use super::analysis::{self, Term};
use super::simd::widest;
use super::vectors::{Direction, Meaning};

const LESSONS: usize = 2000;
const HALF_LIFE_MS: f32 = 30.0 * 86_400_000.0;
/// The most that a lesson gives for a related query, and on top of that for the same query.
const RELATED: f32 = 0.25;
const REPEATED: f32 = 0.3;
const HABIT: f32 = 0.02;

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
        *self = Self { count: self.at(now) + 1.0, at: now };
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
            (Some((model, direction)), Some((other_model, other))) if model == other_model => direction.dot(other),
            _ => {
                let shared = self.terms.iter().filter(|term| other.terms.binary_search(term).is_ok()).count();
                shared as f32 / ((self.terms.len() * other.terms.len()).max(1) as f32).sqrt()
            }
        }
    }
}

struct Lesson {
    question: Question,
    tool_id: Arc<str>,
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
    records: HashMap<Arc<str>, Record>,
}

/// What the lessons say for one tool.
#[derive(Clone, Copy, Default)]
pub(super) struct Lift {
    pub related: f32,
    pub repeated: f32,
}

pub(super) fn ramp(value: f32, from: f32, to: f32) -> f32 {
    ((value - from) / (to - from)).clamp(0.0, 1.0)
}

impl Learning {
    /// `question` led to a successful call of `tool_id`.
    pub fn teach(&mut self, question: Question, tool_id: Arc<str>, at: i64) {
        // A change of mind must be able to win over what was chosen for this query before.
        for rival in self.lessons.iter_mut().filter(|it| it.question.text == question.text && it.tool_id != tool_id) {
            rival.times.count = rival.times.count.min(3.0) / 2.0;
        }
        let earlier = self.lessons.iter().position(|it| it.tool_id == tool_id && it.question.text == question.text);
        let mut times = earlier.and_then(|at| self.lessons.remove(at)).map(|lesson| lesson.times).unwrap_or_default();
        times.add(at);
        if self.lessons.len() == LESSONS {
            self.lessons.pop_front();
        }
        self.lessons.push_back(Lesson { question, tool_id, times });
    }

    pub fn note_call(&mut self, tool_id: &Arc<str>, succeeded: bool, workspace: Option<&str>, at: i64) {
        let record = self.records.entry(Arc::clone(tool_id)).or_default();
        if succeeded { &mut record.successes } else { &mut record.failures }.add(at);
        if let Some(workspace) = workspace.filter(|_| succeeded) {
            record.workspaces.entry(workspace.to_owned()).or_default().add(at);
        }
    }

    pub(super) fn lifts(&self, question: &Question, now: i64) -> HashMap<&str, Lift> {
        let mut lifts = HashMap::<&str, Lift>::new();
        widest(
            #[inline(always)]
            || {
                for lesson in &self.lessons {
                    let likeness = question.likeness(&lesson.question);
                    if likeness > 0.25 {
                        let times = lesson.times.at(now);
                        let lift = lifts.entry(&lesson.tool_id).or_default();
                        lift.related = lift.related.max(RELATED * ramp(likeness, 0.25, 1.0) * times.min(1.0));
                        lift.repeated = lift.repeated.max(REPEATED * ramp(likeness, 0.9, 0.99) * ramp(times, 0.5, 3.0));
                    }
                }
            },
        );
        lifts
    }

    /// From -0.02 for a tool that keeps failing to 0.03 for one that keeps working in this workspace.
    pub(super) fn prior(&self, tool_id: &str, workspace: Option<&str>, now: i64) -> f32 {
        let Some(record) = self.records.get(tool_id) else { return 0.0 };
        let (successes, failures) = (record.successes.at(now), record.failures.at(now));
        let here = workspace.and_then(|workspace| record.workspaces.get(workspace)).map_or(0.0, |count| count.at(now));
        HABIT * ((successes - failures) / (successes + failures + 5.0) + 0.5 * here / (here + 5.0))
    }

    /// The remembered queries that `model` has not read.
    pub(super) fn unread_by(&self, model: &str) -> Vec<Arc<str>> {
        let is_unread =
            |lesson: &&Lesson| lesson.question.direction.as_ref().is_none_or(|(other, _)| **other != *model);
        self.lessons.iter().filter(is_unread).map(|lesson| Arc::clone(&lesson.question.text)).collect()
    }

    pub(super) fn attach(&mut self, text: &str, model: &Arc<str>, direction: &Direction) {
        for lesson in self.lessons.iter_mut().filter(|lesson| *lesson.question.text == *text) {
            lesson.question.direction = Some((Arc::clone(model), direction.clone()));
        }
    }
}
