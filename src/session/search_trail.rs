//! Decides which of a session's recent searches a call answers, if that is clear.
//!
//! A reply names dozens of tools, and agents search for several things before they call any. So
//! that a tool was in the newest reply does not show that it was chosen for that query.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

use crate::base::ToolId;
use crate::search::QueryFeatures;

/// A call this long after a search no longer counts as its consequence.
const CHOICE_WINDOW: Duration = Duration::from_secs(600);
const REMEMBERED_SEARCHES: usize = 8;
const REMEMBERED_TOOLS: usize = 1000;
/// A tool with this share of the best score was as good as first.
const LEADING: f32 = 0.95;
/// A tool with this share of the best score was a likely answer.
const LIKELY: f32 = 0.75;
/// By how much a tool must have stood better in one search than in any other.
const CLEAR_LEAD: f32 = 0.15;

pub struct RecentSearch {
    pub id: i64,
    pub query: String,
    pub at: Instant,
    /// `None` where nothing is to be learned from it.
    pub features: Option<QueryFeatures>,
    /// Each tool that the reply named, with its score as a share of the best.
    pub named: Vec<(ToolId, f32)>,
    pub is_answered: bool,
}

/// What one session has searched for and called.
#[derive(Default)]
pub struct Trail {
    /// Newest first.
    searches: VecDeque<RecentSearch>,
    called: HashSet<ToolId>,
    has_called_since_search: bool,
}

impl Trail {
    pub fn note_search(&mut self, search: RecentSearch) {
        // A repeated query stands for its earlier runs.
        self.searches
            .retain(|earlier| earlier.query != search.query);
        self.searches.truncate(REMEMBERED_SEARCHES - 1);
        self.searches.push_front(search);
        self.has_called_since_search = false;
    }

    /// Notes a successful call, and returns the search that it answers.
    pub fn note_success(&mut self, tool: &ToolId) -> Option<&mut RecentSearch> {
        let position = self.answered_search(tool);
        self.has_called_since_search = true;
        if self.called.len() < REMEMBERED_TOOLS && !self.called.contains(tool) {
            self.called.insert(tool.clone());
        }
        let search = self.searches.get_mut(position?)?;
        let was_answered = std::mem::replace(&mut search.is_answered, true);
        (!was_answered).then_some(search)
    }

    fn answered_search(&self, tool: &ToolId) -> Option<usize> {
        let recent = self
            .searches
            .iter()
            .take_while(|it| it.at.elapsed() < CHOICE_WINDOW);
        let mut shares = Vec::new();
        for (position, search) in recent.enumerate() {
            if let Some((_, share)) = search.named.iter().find(|(id, _)| id == tool) {
                if *share >= LEADING && !search.is_answered {
                    return Some(position);
                }
                shares.push((position, *share));
            }
        }
        shares.sort_by(|a, b| b.1.total_cmp(&a.1));
        let (position, best) = *shares.first()?;
        let has_rival = shares
            .get(1)
            .is_some_and(|(_, share)| best - share < CLEAR_LEAD);
        // The agent went straight from the reply to a tool that it had not used, or made the same
        // search again for it.
        let follows_at_once = position == 0
            && !self.has_called_since_search
            && (!self.called.contains(tool) || self.searches.len() == 1);
        (!has_rival && (best >= LIKELY || follows_at_once)).then_some(position)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trail_of(searches: &[&[(&str, f32)]]) -> Trail {
        let mut trail = Trail::default();
        for (id, named) in (1..).zip(searches) {
            trail.note_search(RecentSearch {
                id,
                query: id.to_string(),
                at: Instant::now(),
                features: None,
                named: named
                    .iter()
                    .map(|(id, share)| ((*id).into(), *share))
                    .collect(),
                is_answered: false,
            });
        }
        trail
    }

    fn answered(trail: &mut Trail, tool: &str) -> Option<i64> {
        trail.note_success(&tool.into()).map(|search| search.id)
    }

    const GIT: &[(&str, f32)] = &[("git::status", 1.0), ("git::log", 0.8), ("time::now", 0.3)];
    const TIME: &[(&str, f32)] = &[("time::now", 1.0), ("git::log", 0.7), ("git::status", 0.4)];

    #[tokio::test]
    async fn interleaved_searches_each_get_their_own_call() {
        let mut trail = trail_of(&[GIT, TIME]);
        assert_eq!(answered(&mut trail, "git::status"), Some(1));
        assert_eq!(answered(&mut trail, "time::now"), Some(2));
    }

    #[tokio::test]
    async fn a_repeated_call_does_not_answer_another_search() {
        let mut trail = trail_of(&[GIT, TIME]);
        assert_eq!(answered(&mut trail, "git::status"), Some(1));
        assert_eq!(answered(&mut trail, "git::status"), None);
    }

    #[tokio::test]
    async fn a_tool_that_stood_alike_in_two_searches_answers_neither() {
        assert_eq!(answered(&mut trail_of(&[GIT, TIME]), "git::log"), None);
    }

    #[tokio::test]
    async fn a_tool_far_down_counts_only_if_it_is_called_at_once() {
        assert_eq!(answered(&mut trail_of(&[GIT]), "time::now"), Some(1));
        let mut trail = trail_of(&[GIT]);
        answered(&mut trail, "files::read");
        assert_eq!(answered(&mut trail, "time::now"), None);
    }
}
