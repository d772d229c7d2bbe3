//! One server's part of the index.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arc_swap::ArcSwapOption;

use super::acronyms;
use super::analysis::{self, Term};
use super::vectors::{Language, Vectors};
use crate::base::{ToolId, text};

/// Name, server and tags, description, parameter names, and their details.
pub const FIELDS: usize = 5;
const INDEXED_CHARS: usize = 4000;
const EMBEDDED_CHARS: usize = 300;
const EMBEDDED_PARAMETERS: usize = 8;

#[derive(Default)]
pub struct Document<'a> {
    pub id: ToolId,
    pub server: &'a str,
    pub name: &'a str,
    pub description: &'a str,
    pub parameters: Vec<&'a str>,
    /// What the parameters' descriptions say, and the values that they may take.
    pub details: &'a str,
    pub tags: Vec<String>,
}

pub struct Entry {
    pub id: ToolId,
    /// The whole id and the whole name, in lower case.
    pub exact: [Term; 2],
    pub name_terms: Box<[Term]>,
    pub lengths: [u16; FIELDS],
    pub tags: Box<[String]>,
    /// What is embedded. It starts with the title: the server and the name.
    pub text: Box<str>,
    title_bytes: usize,
}

impl Entry {
    pub fn title(&self) -> &str {
        &self.text[..self.title_bytes]
    }
}

/// A word that a misspelt one may have meant.
#[derive(Clone)]
pub(super) struct Spelling {
    pub letters: u32,
    pub word: Arc<str>,
    pub term: Term,
}

/// A bit for each letter in `word`. One typo sets one bit and clears one, at the most.
pub(super) fn letters(word: &str) -> u32 {
    word.bytes().fold(0, |bits, byte| bits | 1 << (byte % 32))
}

#[derive(Default)]
pub struct Segment {
    pub entries: Vec<Entry>,
    pub(super) ranges: HashMap<Term, Range<u32>>,
    /// An entry's position, and how often the term is in each of its fields.
    pub(super) postings: Vec<(u32, [u8; FIELDS])>,
    pub(super) spellings: Vec<Spelling>,
    pub(super) phrases: Vec<(usize, String)>,
    vectors: [ArcSwapOption<Vectors>; 2],
}

impl Segment {
    pub fn new<'a>(documents: impl IntoIterator<Item = Document<'a>>) -> Self {
        let mut terms = HashMap::<Arc<str>, Option<Term>>::new();
        let mut postings = HashMap::<Term, Vec<(u32, [u8; FIELDS])>>::new();
        let documents = Vec::from_iter(documents);
        let mut segment = Self {
            phrases: acronyms::phrases(documents.iter().map(|it| it.name)),
            ..Self::default()
        };
        for (position, document) in (0..).zip(documents) {
            let server = format!("{} {}", document.server, document.tags.join(" "));
            let fields = [
                document.name,
                &server,
                document.description,
                &document.parameters.join(" "),
                document.details,
            ];
            let (mut lengths, mut name_terms) = ([0u16; FIELDS], Vec::new());
            for (field, content) in fields.into_iter().enumerate() {
                analysis::words(
                    &analysis::normalised(text::head(content, INDEXED_CHARS)),
                    |word| {
                        let known = terms.get(word).copied();
                        let stemmed = || {
                            *terms
                                .entry(word.into())
                                .or_insert(analysis::stem(word).map(|stem| analysis::term(&stem)))
                        };
                        let Some(term) = known.unwrap_or_else(stemmed) else {
                            return;
                        };
                        let list = postings.entry(term).or_default();
                        if list.last().is_none_or(|(last, _)| *last != position) {
                            list.push((position, [0; FIELDS]));
                        }
                        if let Some((_, counts)) = list.last_mut() {
                            counts[field] = counts[field].saturating_add(1);
                        }
                        lengths[field] = lengths[field].saturating_add(1);
                        name_terms.extend((field == 0).then_some(term));
                    },
                );
            }
            segment.entries.push(entry(document, lengths, name_terms));
        }
        for (term, list) in postings {
            let start = segment.postings.len() as u32;
            segment.postings.extend(list);
            segment
                .ranges
                .insert(term, start..segment.postings.len() as u32);
        }
        segment.postings.shrink_to_fit();
        let spelling = |(word, term): (Arc<str>, Option<Term>)| {
            Some(Spelling {
                letters: letters(&word),
                term: term?,
                word,
            })
        };
        segment.spellings = terms.into_iter().filter_map(spelling).collect();
        segment
    }

    pub fn tags(&self, position: usize) -> &[String] {
        &self.entries[position].tags
    }

    pub(super) fn postings_of(&self, term: Term) -> Range<usize> {
        self.ranges
            .get(&term)
            .map_or(0..0, |range| range.start as usize..range.end as usize)
    }

    pub fn vectors(&self, language: Language) -> &ArcSwapOption<Vectors> {
        &self.vectors[language as usize]
    }
}

fn entry(document: Document<'_>, lengths: [u16; FIELDS], name_terms: Vec<Term>) -> Entry {
    let title = format!(
        "{} {}",
        analysis::spaced(document.server),
        analysis::spaced(document.name)
    );
    let mut text = format!(
        "{title}: {}",
        text::head(document.description.trim(), EMBEDDED_CHARS)
    );
    if !document.parameters.is_empty() {
        let names: Vec<_> = document
            .parameters
            .iter()
            .take(EMBEDDED_PARAMETERS)
            .map(|name| analysis::spaced(text::head(name, 60)))
            .collect();
        text += &format!(" ({})", names.join(", "));
    }
    Entry {
        exact: [&*document.id, document.name].map(|whole| analysis::term(&whole.to_lowercase())),
        id: document.id,
        name_terms: name_terms.into(),
        lengths,
        tags: document.tags.into(),
        text: text.into(),
        title_bytes: title.len(),
    }
}
