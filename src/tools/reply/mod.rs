//! Writes the reply to a search within its budget: cards, signatures, further names and warnings.
//!
//! A model picks the right tool whenever that is named. So a few cards are followed by many names.

mod directory;
mod types;

use std::sync::Arc;

use crate::base::{ToolId, limits, offload};
use crate::catalog::Tool;
use crate::config::SearchSettings;
use crate::embedding::Basis;
use crate::search::tokens::{self, Budget};
use crate::search::{Hit, Relevance};
use crate::session::View;
pub use types::{Reader, SearchRequest, SearchResult, SearchResults};

const CARDS: usize = 8;
const CARDS_BEFORE_NAMES: usize = 3;
const NAMES: usize = 45;
/// How many of those also get their required parameters, so that a model need not guess them.
const BRIEF_CARDS: usize = 5;
/// Names are left out from the end so that a reply stays within this.
const REPLY_CHARS: usize = 1990;
const SIGNED_CARDS: usize = 3;
/// For all signatures together. The first is always shown.
const SIGNATURE_BYTES: usize = 480;
/// Room for the lines that follow the cards.
const NOTE_TOKENS: usize = 20;
/// How many cards are shown when no tool fits.
const POOR_MATCHES: usize = 3;

const NAMES_HEADING: &str = "More tools, by server. An id is SERVER::TOOL.";
const NO_MULTILINGUAL_MODEL: &str = "Only keywords were matched, as no multilingual model is \
    ready. If nothing fits, search again in English.";

/// What a reply is made of.
pub struct Layout {
    pub cards: usize,
    /// How many further hits are named.
    pub names: usize,
    has_signatures: bool,
    has_directory: bool,
    is_browsing: bool,
    max_tokens: usize,
}

impl Layout {
    pub fn new(
        request: &SearchRequest,
        settings: &SearchSettings,
        reader: Reader,
        is_browsing: bool,
    ) -> Self {
        let limit = request.limit.filter(|&limit| limit > 0);
        let is_for_model = reader == Reader::Model;
        let has_names = is_for_model && limit.is_none() && !is_browsing;
        let default_cards = if has_names { CARDS_BEFORE_NAMES } else { CARDS };
        let cards = limit.or(settings.limit).unwrap_or(default_cards);
        let max_tokens = request.max_tokens.filter(|&tokens| tokens > 0);
        Self {
            cards: cards.clamp(1, limits::SEARCH_RESULTS),
            names: if has_names { NAMES } else { 0 },
            has_signatures: is_for_model && !is_browsing && !request.schemas,
            has_directory: is_browsing && (limit.is_none() || request.offset > 0),
            is_browsing,
            max_tokens: max_tokens.unwrap_or(settings.max_tokens),
        }
    }
}

/// The ranked tools of a search, and what is known of how far they can be trusted.
pub struct Findings<'a> {
    pub view: &'a View<'a>,
    pub request: &'a SearchRequest,
    pub layout: Layout,
    pub hits: Vec<Hit>,
    /// The names of the servers that are failing.
    pub failing: Vec<String>,
    pub basis: Basis,
    pub needs_english: bool,
    pub knows_all_servers: bool,
}

pub struct Reply {
    pub results: SearchResults,
    /// The tool of each card.
    pub tools: Vec<Arc<Tool>>,
    /// Each hit that the reply names, with its score as a share of the best.
    pub named: Vec<(ToolId, f32)>,
}

impl Findings<'_> {
    fn tool(&self, hit: &Hit) -> &Arc<Tool> {
        self.view.snapshot.tool_at(hit.place)
    }

    /// Writes the reply. `notes` go at its end.
    pub async fn into_reply(self, mut notes: Vec<String>) -> Reply {
        let best_fit = self.hits.iter().map(|hit| hit.fit).max();
        let mut card_count = self.layout.cards.min(self.hits.len());
        if best_fit == Some(Relevance::Poor) && self.is_conclusive() {
            card_count = card_count.min(POOR_MATCHES);
        } else if self.layout.has_directory && self.request.offset > 0 {
            card_count = 0;
        }
        let (carded, others) = self.hits.split_at(card_count);
        offload::if_large(carded.iter().map(|hit| self.tool(hit).bytes()).sum()).await;

        let mut cards = Vec::from_iter(carded.iter().map(|hit| self.describe(hit)));
        let max_tokens = self.layout.max_tokens;
        // Each line break is a token too.
        let mut budget = Budget::new(max_tokens.saturating_sub(NOTE_TOKENS + cards.len()));
        let at_most: usize = cards.iter().map(|it| budget.upper_bound(&it.card)).sum();
        if (at_most + SIGNATURE_BYTES).max(REPLY_CHARS) > budget.left() {
            tokens::prepare().await;
        }
        let fitting = cards.iter().take_while(|it| budget.take(&it.card)).count();
        if fitting < cards.len() {
            let left_out = cards.len() - fitting;
            notes.push(format!(
                "{left_out} more left out by max_tokens ({max_tokens})."
            ));
        }
        let is_cut = fitting < cards.len();
        cards.truncate(fitting);
        if self.layout.has_signatures {
            self.add_signatures(&mut cards, &mut budget);
        }

        let warning = self.warning(best_fit);
        let lines = cards.iter().map(|it| it.card.as_str()).chain(warning);
        let used_chars = lines.map(|it| it.chars().count() + 1).sum();
        let others = &others[..if is_cut {
            0
        } else {
            others.len().min(self.layout.names)
        }];
        let (name_count, mut more) = self.name(others, used_chars, &mut budget);
        let only = self.request.only_server();
        if self.layout.has_directory {
            offload::leave_shared_thread().await;
            more = directory::page(self.view, only, self.request.offset, budget.left());
        } else if self.layout.is_browsing {
            notes.extend(directory::note_of_more(self.view, only, cards.len()));
        }
        if self.needs_english {
            notes.push(NO_MULTILINGUAL_MODEL.into());
        }

        let best = self.hits.first().map_or(0.0, |hit| hit.parts.score());
        let share = |hit: &Hit| hit.parts.score() / best.max(f32::EPSILON);
        let named = carded[..fitting].iter().chain(&others[..name_count]);
        Reply {
            named: named
                .map(|hit| (self.tool(hit).id.clone(), share(hit)))
                .collect(),
            tools: carded[..fitting]
                .iter()
                .map(|hit| Arc::clone(self.tool(hit)))
                .collect(),
            results: SearchResults {
                tools: cards,
                warning: warning.map(str::to_owned),
                more,
                notes,
            },
        }
    }

    /// Whether a tool that does the task would most likely have been found.
    fn is_conclusive(&self) -> bool {
        self.knows_all_servers && self.basis != Basis::Indexing
    }

    /// Says why the results are not to be relied on, going by the best of them.
    fn warning(&self, best_fit: Option<Relevance>) -> Option<&'static str> {
        Some(match best_fit {
            Some(Relevance::Good) => return None,
            _ if self.basis == Basis::Indexing => {
                "No close match so far, but search is still indexing. If nothing fits, search \
                 again in a few seconds."
            }
            _ if !self.knows_all_servers => {
                "No close match among the servers that could be searched."
            }
            None => "No tool matches these words. Try others, or an empty query to list all tools.",
            Some(Relevance::Poor) if self.basis == Basis::Meaning => {
                "No close match. Use one of these if it fits; other words are unlikely to find more."
            }
            Some(Relevance::Poor | Relevance::Doubtful) => {
                "No close match. If none of these fits, try other words."
            }
        })
    }

    fn describe(&self, hit: &Hit) -> SearchResult {
        let tool = self.tool(hit);
        let mut card = format!("{}{}", tool.card, mark_of(tool));
        if self.failing.iter().any(|name| **name == *tool.server) {
            card += " [its server is failing]";
        }
        if self.request.schemas {
            card += &format!("\n  {}", tool.input_schema());
        }
        let own_tags = self.view.snapshot.groups[hit.place.segment].tags(hit.place.position);
        let has_tag = |tag: &&String| own_tags.iter().any(|own| own.eq_ignore_ascii_case(tag));
        SearchResult {
            id: tool.id.clone(),
            server: Arc::clone(&tool.server),
            score: hit.parts.score(),
            parts: hit.parts,
            matched_tags: self.request.tags.iter().filter(has_tag).cloned().collect(),
            card,
        }
    }

    /// Puts their typed arguments under the first cards, as far as there is room.
    fn add_signatures(&self, cards: &mut [SearchResult], budget: &mut Budget) {
        let mut bytes = 0;
        for (card, hit) in cards.iter_mut().zip(&self.hits).take(SIGNED_CARDS) {
            let signature = self.tool(hit).signature();
            let line = format!("\n  {{{signature}}}");
            let has_room = bytes == 0 || bytes + line.len() <= SIGNATURE_BYTES;
            if !signature.is_empty() && has_room && budget.take(&line) {
                bytes += line.len();
                card.card += &line;
            }
        }
    }

    /// Names as many of `hits` as fit after `used_chars`. Returns their number, and the lines.
    fn name(
        &self,
        hits: &[Hit],
        mut used_chars: usize,
        budget: &mut Budget,
    ) -> (usize, Vec<String>) {
        let mut lines = Vec::new();
        for tool in hits.iter().take(BRIEF_CARDS).map(|hit| self.tool(hit)) {
            let line = format!("{}{}", tool.brief_card(), mark_of(tool));
            if !budget.take(&line) {
                return (lines.len(), lines);
            }
            used_chars += line.chars().count() + 1;
            lines.push(line);
        }
        let (briefed, hits) = (lines.len(), &hits[lines.len()..]);
        if hits.is_empty() || !budget.take(NAMES_HEADING) {
            return (briefed, lines);
        }
        used_chars += NAMES_HEADING.len();
        let mut named = Vec::<&Arc<Tool>>::new();
        for tool in hits.iter().map(|hit| self.tool(hit)) {
            let starts_line = named.iter().all(|other| other.server != tool.server);
            let text = format!(", {}", if starts_line { &*tool.id } else { &*tool.name });
            used_chars += text.chars().count();
            if used_chars > REPLY_CHARS || !budget.take(&text) {
                break;
            }
            named.push(tool);
        }
        if !named.is_empty() {
            lines.push(NAMES_HEADING.to_owned());
            lines.extend(directory::lines_by_server(
                named.iter().map(|tool| &tool.id),
            ));
        }
        (briefed + named.len(), lines)
    }
}

fn mark_of(tool: &Tool) -> &'static str {
    if tool.is_read_only {
        " [read-only]"
    } else if tool.is_destructive {
        " [destructive]"
    } else {
        ""
    }
}
