//! From a query to the best tools: a cheap pass over all of them, then a closer look at a few dozen.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::index::{Index, Place, rarity};
use super::learning::{Learning, Lift, Question, ramp};
use super::query::Query;
use super::variety::{self, Matched};
use super::vectors::{Language, Meaning, Vectors};

const SHORTLIST: usize = 24;
const TAG: f32 = 0.2;
const FAILING_SERVER: f32 = -0.1;
/// Up to this multiple of `Weights::weak`, a match may be chance.
const DOUBTFUL: f32 = 1.35;
/// More than all other parts together.
const EXACT: f32 = 100.0;

/// Each set sums to about 1, so that what is learned weighs the same under all of them.
struct Weights {
    meaning: f32,
    tokens: f32,
    title_tokens: f32,
    keywords: f32,
    name: f32,
    /// A best match below this is no match.
    weak: f32,
}

const ENGLISH: Weights =
    Weights { meaning: 0.5, tokens: 0.32, title_tokens: 0.08, keywords: 0.08, name: 0.05, weak: 0.22 };
const MULTILINGUAL: Weights =
    Weights { meaning: 0.35, tokens: 0.47, title_tokens: 0.08, keywords: 0.15, name: 0.03, weak: 0.25 };
const ENDPOINT: Weights =
    Weights { meaning: 0.75, tokens: 0.0, title_tokens: 0.0, keywords: 0.25, name: 0.03, weak: 0.15 };
const KEYWORDS: Weights =
    Weights { meaning: 0.0, tokens: 0.0, title_tokens: 0.0, keywords: 0.9, name: 0.05, weak: 0.05 };

/// What a score is the sum of.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub struct Parts {
    /// The query against the tool's whole text.
    pub meaning: f32,
    /// The query's words against the tool's, each by its nearest in meaning.
    pub words: f32,
    /// BM25F, and how much of the tool's name the query has.
    pub keywords: f32,
    pub tags: f32,
    /// Queries like this one led to this tool.
    pub learned: f32,
    /// Recent calls, their success and their workspace; a failing server.
    pub usage: f32,
    /// The query is the tool's name or id.
    pub exact: bool,
}

impl Parts {
    fn relevance(&self) -> f32 {
        self.meaning + self.words + self.keywords
    }

    pub(super) fn total(&self) -> f32 {
        self.relevance() + self.tags + self.learned + self.usage + if self.exact { EXACT } else { 0.0 }
    }

    /// From 0 to 1.
    pub fn score(&self) -> f32 {
        self.total().clamp(0.0, 1.0)
    }
}

impl std::fmt::Display for Parts {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { meaning, words, keywords, tags, learned, usage, exact } = *self;
        let exact = if exact { "exact name, " } else { "" };
        write!(
            formatter,
            "{exact}meaning {meaning:.2}, words {words:.2}, keywords {keywords:.2}, tags {tags:.2}, learned {learned:.2}, usage {usage:.2}"
        )
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Hit {
    pub place: Place,
    pub parts: Parts,
    pub fit: Fit,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Poor,
    /// What a loose paraphrase gets, and also a task that no tool does.
    Doubtful,
    Good,
}

pub struct Search<'a> {
    pub index: &'a Index,
    pub query: &'a Query,
    pub meaning: Option<&'a Meaning>,
    pub tags: &'a [String],
    pub limit: usize,
    pub is_visible: &'a dyn Fn(usize) -> bool,
    pub is_failing: &'a dyn Fn(usize) -> bool,
    /// `None` where learning is off.
    pub learning: Option<(&'a Learning, &'a Question)>,
    pub workspace: Option<&'a str>,
    pub now: i64,
}

#[derive(Clone, Copy, Default)]
struct Favour {
    lift: Lift,
    exact: bool,
}

struct Candidate {
    place: Place,
    coverage: f32,
    cosine: f32,
    favour: Favour,
    rough: f32,
}

pub fn rank(search: &Search<'_>) -> Vec<Hit> {
    let vectors: Vec<_> = search
        .index
        .segments
        .iter()
        .map(|segment| {
            let meaning = search.meaning?;
            segment.vectors(meaning.language).load_full().filter(|vectors| vectors.model == meaning.model)
        })
        .collect();
    let weights = match search.meaning.filter(|_| vectors.iter().any(Option::is_some)) {
        None => &KEYWORDS,
        Some(meaning) if meaning.tokens.is_empty() => &ENDPOINT,
        Some(meaning) if meaning.language == Language::Other => &MULTILINGUAL,
        Some(_) => &ENGLISH,
    };
    let shares = token_shares(search, &vectors);
    let candidates = shortlist(search, &vectors, weights);
    let mut hits: Vec<_> =
        candidates.iter().map(|it| score(search, it, vectors[it.place.segment].as_deref(), &shares, weights)).collect();

    // What other queries taught gives way to a tool that clearly fits this one.
    let doubt = 1.0 - ramp(hits.iter().map(|(hit, _)| hit.parts.relevance()).fold(0.0, f32::max), 0.5, 0.7);
    for ((hit, _), Candidate { favour: Favour { lift, .. }, .. }) in hits.iter_mut().zip(&candidates) {
        hit.parts.learned = lift.related * doubt.max(ramp(lift.repeated, 0.0, 0.15)) + lift.repeated;
        hit.fit = match hit.parts.relevance() + hit.parts.learned + hit.parts.tags {
            _ if hit.parts.exact || search.query.is_empty() => Fit::Good,
            evidence if evidence < weights.weak => Fit::Poor,
            evidence if evidence < DOUBTFUL * weights.weak => Fit::Doubtful,
            _ => Fit::Good,
        };
    }
    hits.sort_by(|(a, _), (b, _)| b.parts.total().total_cmp(&a.parts.total()).then(a.place.cmp(&b.place)));
    variety::pick(hits, search.limit)
}

/// Rare tokens count for more.
fn token_shares(search: &Search<'_>, vectors: &[Option<Arc<Vectors>>]) -> Vec<f32> {
    let tokens = search.meaning.into_iter().flat_map(|meaning| &meaning.tokens);
    let rarities: Vec<_> = tokens
        .map(|token| rarity(vectors.iter().flatten().map(|it| it.holders(token)).sum(), search.index.documents))
        .collect();
    let total: f32 = rarities.iter().sum();
    rarities.into_iter().map(|rarity| rarity / total).collect()
}

fn matching_tags(search: &Search<'_>, place: Place) -> f32 {
    let own = &search.index.entry(place).tags;
    search.tags.iter().filter(|tag| own.iter().any(|own| own.eq_ignore_ascii_case(tag))).count() as f32
}

/// The tools that the query names, and those that lessons speak for.
fn favoured(search: &Search<'_>) -> BTreeMap<Place, Favour> {
    let Search { index, query, .. } = search;
    let mut favoured = BTreeMap::<_, Favour>::new();
    index.named(&query.written).for_each(|place| favoured.entry(place).or_default().exact = true);
    for (tool_id, lift) in search.learning.iter().flat_map(|(learning, question)| learning.lifts(question, search.now))
    {
        let places = index.named(tool_id).filter(|place| *index.entry(*place).id == *tool_id);
        places.for_each(|place| favoured.entry(place).or_default().lift = lift);
    }
    favoured
}

fn shortlist(search: &Search<'_>, vectors: &[Option<Arc<Vectors>>], weights: &Weights) -> Vec<Candidate> {
    let (Search { index, query, .. }, favoured) = (search, favoured(search));
    let size = SHORTLIST.max(search.limit + 8);
    let (mut best, mut bar) = (Vec::<Candidate>::new(), f32::MIN);
    let keep_best = |best: &mut Vec<Candidate>| {
        best.sort_by(|a, b| b.rough.total_cmp(&a.rough));
        best.truncate(size);
    };
    let (mut coverages, mut cosines, mut roughs) = (Vec::new(), Vec::new(), Vec::new());
    for segment in (0..index.segments.len()).filter(|&segment| (search.is_visible)(segment)) {
        let at = |position| Place { segment, position };
        index.coverage(segment, &query.terms, &mut coverages);
        match vectors[segment].as_ref().zip(search.meaning) {
            Some((vectors, meaning)) => vectors.cosines(&meaning.direction, &mut cosines),
            // Tools that are not embedded yet compete on keywords alone.
            None => cosines.clone_from(&coverages),
        }
        let blend = |(coverage, cosine)| weights.meaning * cosine + weights.keywords.max(0.2) * coverage;
        roughs.clear();
        roughs.extend(coverages.iter().zip(&cosines).map(blend));
        for (place, Favour { lift, exact }) in favoured.range(at(0)..at(usize::MAX)) {
            roughs[place.position] += lift.related + lift.repeated + if *exact { EXACT } else { 0.0 };
        }
        if !search.tags.is_empty() {
            roughs.iter_mut().enumerate().for_each(|(n, rough)| *rough += TAG * matching_tags(search, at(n)));
        }
        if query.is_empty() {
            roughs.iter_mut().enumerate().for_each(|(n, rough)| *rough += usage(search, at(n)));
        }

        let floor = if vectors[segment].is_none() && !query.is_empty() { 0.0 } else { f32::MIN };
        for (position, &rough) in roughs.iter().enumerate() {
            if rough <= bar || rough <= floor {
                continue;
            }
            let (place, coverage, cosine) = (at(position), coverages[position], cosines[position]);
            let favour = favoured.get(&place).copied().unwrap_or_default();
            best.push(Candidate { place, coverage, cosine, favour, rough });
            if best.len() == 2 * size {
                keep_best(&mut best);
                bar = best[size - 1].rough;
            }
        }
    }
    keep_best(&mut best);
    best
}

fn usage(search: &Search<'_>, place: Place) -> f32 {
    let prior = search
        .learning
        .map_or(0.0, |(learning, _)| learning.prior(&search.index.entry(place).id, search.workspace, search.now));
    prior + if (search.is_failing)(place.segment) { FAILING_SERVER } else { 0.0 }
}

fn score(
    search: &Search<'_>,
    candidate: &Candidate,
    vectors: Option<&Vectors>,
    shares: &[f32],
    weights: &Weights,
) -> Matched {
    let Candidate { place, coverage, cosine, favour: Favour { exact, .. }, .. } = *candidate;
    let name = &search.index.entry(place).name_terms;
    let in_query = name.iter().filter(|term| search.query.terms.iter().any(|(other, _)| other == *term)).count();
    let (matches, title_tokens) = match vectors.zip(search.meaning) {
        Some((vectors, meaning)) => vectors.alignment(place.position, &meaning.tokens, shares),
        None => (Vec::new(), coverage),
    };
    let tokens = if vectors.is_some() { matches.iter().sum() } else { coverage };
    let parts = Parts {
        meaning: weights.meaning * cosine,
        words: weights.tokens * tokens + weights.title_tokens * title_tokens,
        keywords: weights.keywords * coverage + weights.name * in_query as f32 / name.len().max(1) as f32,
        tags: TAG * matching_tags(search, place),
        learned: 0.0,
        usage: usage(search, place),
        exact,
    };
    (Hit { place, parts, fit: Fit::Good }, matches)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::search::{Document, Segment};

    const TOOLS: [(&str, &str); 7] = [
        ("appTableRecord", "Adds a row"),
        ("create_issue", "Open a new issue in a repository"),
        ("list_issues", "List the issues of a repository"),
        ("search", "Look on the web"),
        ("search_code", "Search code: search every file with a search term"),
        ("take_screenshot", "Capture the page"),
        ("read", "读取本地文件的内容"),
    ];

    fn ranked(text: &str, learning: &Learning, now: i64) -> Vec<&'static str> {
        let document = |&(name, description): &(&'static str, &'static str)| Document {
            id: format!("s::{name}").into(),
            server: "s",
            name,
            description,
            ..Document::default()
        };
        let index = Index::new(vec![Arc::new(Segment::new(TOOLS.iter().map(document)))]);
        let (query, question) = (Query::read(text, &index, |_| false), Question::new(text, None));
        let learning = Some((learning, &question));
        let search = Search {
            index: &index,
            query: &query,
            meaning: None,
            tags: &[],
            limit: 8,
            is_visible: &|_| true,
            is_failing: &|_| false,
            learning,
            workspace: None,
            now,
        };
        rank(&search).iter().map(|hit| TOOLS[hit.place.position].0).collect()
    }

    #[test]
    fn keywords_find_identifiers_chinese_typos_and_prefixes() {
        for (query, first) in [
            ("table record", "appTableRecord"),
            ("文件", "read"),
            ("读", "read"),
            ("SEARCH", "search"),
            ("s::list_issues", "list_issues"),
            ("craete isue", "create_issue"),
            ("screensh", "take_screenshot"),
        ] {
            assert_eq!(ranked(query, &Learning::default(), 0)[0], first, "{query}");
        }
        assert!(ranked("zebra", &Learning::default(), 0).is_empty());
    }

    #[test]
    fn a_choice_wins_its_own_query_spares_a_clearer_one_and_fades() {
        let mut learning = Learning::default();
        assert_eq!(ranked("repository issues", &learning, 0), ["list_issues", "create_issue"]);
        for _ in 0..50 {
            learning.teach(Question::new("repository issues", None), "s::create_issue".into(), 0);
            learning.note_call(&"s::create_issue".into(), true, None, 0);
        }
        assert_eq!(ranked("repository issues", &learning, 0)[0], "create_issue");
        assert_eq!(ranked("list repository issues", &learning, 0)[0], "list_issues");
        assert_eq!(ranked("repository issues", &learning, 730 * 86_400_000)[0], "list_issues");
    }
}
