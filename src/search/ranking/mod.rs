//! From a query to the best tools: a cheap pass over all of them, then a closer look at a few dozen.

mod hit;
mod shortlist;
mod variety;

use std::sync::Arc;

pub use hit::{Fit, Hit, Parts};
use shortlist::{Candidate, Favour, shortlist};
use variety::Matched;

use super::index::{Index, Place, rarity};
use super::learning::{Learning, Question};
use super::query::Query;
use super::vectors::{Language, Meaning, Vectors};

const TAG: f32 = 0.2;
const FAILING_SERVER: f32 = -0.1;
/// Up to this multiple of `Weights::weak`, a match may be chance.
const DOUBTFUL: f32 = 1.35;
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

const ENGLISH: Weights = Weights {
    meaning: 0.5,
    tokens: 0.32,
    title_tokens: 0.08,
    keywords: 0.08,
    name: 0.05,
    weak: 0.22,
};
const MULTILINGUAL: Weights = Weights {
    meaning: 0.35,
    tokens: 0.47,
    title_tokens: 0.08,
    keywords: 0.15,
    name: 0.03,
    weak: 0.25,
};
const ENDPOINT: Weights = Weights {
    meaning: 0.75,
    tokens: 0.0,
    title_tokens: 0.0,
    keywords: 0.25,
    name: 0.03,
    weak: 0.15,
};
const KEYWORDS: Weights = Weights {
    meaning: 0.0,
    tokens: 0.0,
    title_tokens: 0.0,
    keywords: 0.9,
    name: 0.05,
    weak: 0.05,
};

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

pub fn rank(search: &Search<'_>) -> Vec<Hit> {
    let vectors: Vec<_> = search
        .index
        .segments
        .iter()
        .map(|segment| {
            let meaning = search.meaning?;
            segment
                .vectors(meaning.language)
                .load_full()
                .filter(|vectors| vectors.model == meaning.model)
        })
        .collect();
    let weights = match search
        .meaning
        .filter(|_| vectors.iter().any(Option::is_some))
    {
        None => &KEYWORDS,
        Some(meaning) if meaning.tokens.is_empty() => &ENDPOINT,
        Some(meaning) if meaning.language == Language::Other => &MULTILINGUAL,
        Some(_) => &ENGLISH,
    };
    let shares = token_shares(search, &vectors);
    let candidates = shortlist(search, &vectors, weights);
    let mut hits: Vec<_> = candidates
        .iter()
        .map(|it| {
            score(
                search,
                it,
                vectors[it.place.segment].as_deref(),
                &shares,
                weights,
            )
        })
        .collect();

    let best_fit = hits
        .iter()
        .map(|(hit, _)| hit.parts.relevance())
        .fold(0.0, f32::max);
    for (
        (hit, _),
        Candidate {
            favour: Favour { lift, .. },
            ..
        },
    ) in hits.iter_mut().zip(&candidates)
    {
        hit.parts.learned = lift.against(best_fit);
        hit.fit = match hit.parts.relevance() + hit.parts.learned + hit.parts.tags {
            _ if hit.parts.exact || search.query.is_empty() => Fit::Good,
            evidence if evidence < weights.weak => Fit::Poor,
            evidence if evidence < DOUBTFUL * weights.weak => Fit::Doubtful,
            _ => Fit::Good,
        };
    }
    hits.sort_by(|(a, _), (b, _)| {
        b.parts
            .total()
            .total_cmp(&a.parts.total())
            .then(a.place.cmp(&b.place))
    });
    variety::pick(hits, search.limit)
}

/// Rare tokens count for more.
fn token_shares(search: &Search<'_>, vectors: &[Option<Arc<Vectors>>]) -> Vec<f32> {
    let tokens = search
        .meaning
        .into_iter()
        .flat_map(|meaning| &meaning.tokens);
    let rarities: Vec<_> = tokens
        .map(|token| {
            rarity(
                vectors.iter().flatten().map(|it| it.holders(token)).sum(),
                search.index.documents,
            )
        })
        .collect();
    let total: f32 = rarities.iter().sum();
    rarities.into_iter().map(|rarity| rarity / total).collect()
}

fn matching_tags(search: &Search<'_>, place: Place) -> f32 {
    let own = &search.index.entry(place).tags;
    search
        .tags
        .iter()
        .filter(|tag| own.iter().any(|own| own.eq_ignore_ascii_case(tag)))
        .count() as f32
}

fn usage(search: &Search<'_>, place: Place) -> f32 {
    let prior = search.learning.map_or(0.0, |(learning, _)| {
        learning.prior(&search.index.entry(place).id, search.workspace, search.now)
    });
    prior
        + if (search.is_failing)(place.segment) {
            FAILING_SERVER
        } else {
            0.0
        }
}

fn score(
    search: &Search<'_>,
    candidate: &Candidate,
    vectors: Option<&Vectors>,
    shares: &[f32],
    weights: &Weights,
) -> Matched {
    let Candidate {
        place,
        coverage,
        cosine,
        favour: Favour { exact, .. },
        ..
    } = *candidate;
    let name = &search.index.entry(place).name_terms;
    let in_query = name
        .iter()
        .filter(|term| search.query.terms.iter().any(|(other, _)| other == *term))
        .count();
    let (matches, title_tokens) = match vectors.zip(search.meaning) {
        Some((vectors, meaning)) => vectors.alignment(place.position, &meaning.tokens, shares),
        None => (Vec::new(), coverage),
    };
    let tokens = if vectors.is_some() {
        matches.iter().sum()
    } else {
        coverage
    };
    let parts = Parts {
        meaning: weights.meaning * cosine,
        words: weights.tokens * tokens + weights.title_tokens * title_tokens,
        keywords: weights.keywords * coverage
            + weights.name * in_query as f32 / name.len().max(1) as f32,
        tags: TAG * matching_tags(search, place),
        learned: 0.0,
        usage: usage(search, place),
        exact,
    };
    (
        Hit {
            place,
            parts,
            fit: Fit::Good,
        },
        matches,
    )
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
        (
            "search_code",
            "Search code: search every file with a search term",
        ),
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
        let (query, question) = (
            Query::read(text, &index, |_| false),
            Question::new(text, None),
        );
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
        rank(&search)
            .iter()
            .map(|hit| TOOLS[hit.place.position].0)
            .collect()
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
        assert_eq!(
            ranked("repository issues", &learning, 0),
            ["list_issues", "create_issue"]
        );
        for _ in 0..50 {
            learning.teach(
                Question::new("repository issues", None),
                "s::create_issue".into(),
                0,
            );
            learning.note_call(&"s::create_issue".into(), true, None, 0);
        }
        assert_eq!(ranked("repository issues", &learning, 0)[0], "create_issue");
        assert_eq!(
            ranked("list repository issues", &learning, 0)[0],
            "list_issues"
        );
        assert_eq!(
            ranked("repository issues", &learning, 730 * 86_400_000)[0],
            "list_issues"
        );
    }
}
