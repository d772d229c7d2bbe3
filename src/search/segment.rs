//! One server's part of the index: an inverted index of its tools, and slots for their vectors.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arc_swap::ArcSwapOption;

use super::acronyms::{self, Phrase};
use super::analysis::{self, Term};
use super::vectors::{Language, SegmentVectors};
use crate::base::{ToolId, text};

/// The number of fields: name, server with tags, description, parameter names, and their details.
pub const FIELDS: usize = 5;
const NAME_FIELD: usize = 0;
/// How much of each field is indexed by keyword.
const INDEXED_CHARS: usize = 4000;
const EMBEDDED_DESCRIPTION_CHARS: usize = 300;
const EMBEDDED_PARAMETERS: usize = 8;
const EMBEDDED_PARAMETER_CHARS: usize = 60;

/// A tool, as it is given to be indexed.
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

/// What a segment keeps of a [`Document`].
pub struct Entry {
    pub id: ToolId,
    /// The whole id and the whole name, in lower case.
    pub exact_terms: [Term; 2],
    pub name_terms: Box<[Term]>,
    /// The number of terms in each field.
    pub field_lengths: [u16; FIELDS],
    pub tags: Box<[String]>,
    /// The text that is embedded. It starts with the title.
    pub text: Box<str>,
    title_bytes: usize,
}

impl Entry {
    fn new(document: Document<'_>, field_lengths: [u16; FIELDS], name_terms: Vec<Term>) -> Self {
        let server = analysis::split_identifier(document.server);
        let name = analysis::split_identifier(document.name);
        let title = format!("{server} {name}");
        let text = text_to_embed(&title, &document);
        let exact_terms = [
            analysis::term(&document.id.to_lowercase()),
            analysis::term(&document.name.to_lowercase()),
        ];
        Self {
            id: document.id,
            exact_terms,
            name_terms: name_terms.into(),
            field_lengths,
            tags: document.tags.into(),
            text: text.into(),
            title_bytes: title.len(),
        }
    }

    /// Gives the server's name and the tool's, as words.
    pub fn title(&self) -> &str {
        &self.text[..self.title_bytes]
    }
}

/// Writes a tool as "title: description (parameter, parameter)".
fn text_to_embed(title: &str, document: &Document<'_>) -> String {
    let description = text::head(document.description.trim(), EMBEDDED_DESCRIPTION_CHARS);
    if document.parameters.is_empty() {
        return format!("{title}: {description}");
    }
    let parameters: Vec<_> = document
        .parameters
        .iter()
        .take(EMBEDDED_PARAMETERS)
        .map(|name| analysis::split_identifier(text::head(name, EMBEDDED_PARAMETER_CHARS)))
        .collect();
    format!("{title}: {description} ({})", parameters.join(", "))
}

/// The occurrences of one term in one document.
pub(super) struct Posting {
    /// The document's position in the segment.
    pub position: u32,
    /// How often the term is in each field.
    pub counts: [u8; FIELDS],
}

/// A word that some tool has, and so one that a misspelt word may have meant.
#[derive(Clone)]
pub(super) struct IndexedWord {
    pub text: Arc<str>,
    pub term: Term,
    /// The [`letter_mask`] of the text.
    pub letter_mask: u32,
}

/// Sets a bit for each letter in `word`. One typo sets one bit and clears one, at the most.
pub(super) fn letter_mask(word: &str) -> u32 {
    word.bytes().fold(0, |mask, byte| mask | 1 << (byte % 32))
}

/// The index of one server's tools. Only its vectors change after it is built.
#[derive(Default)]
pub struct Segment {
    pub entries: Vec<Entry>,
    /// The postings of all terms, one term after another.
    pub(super) postings: Vec<Posting>,
    /// Where each term's postings are.
    posting_ranges: HashMap<Term, Range<u32>>,
    pub(super) words: Vec<IndexedWord>,
    pub(super) phrases: Vec<Phrase>,
    /// By [`Language`].
    vectors: [ArcSwapOption<SegmentVectors>; 2],
}

impl Segment {
    /// Indexes `documents` by keyword. Their order gives their positions.
    pub fn new<'a>(documents: impl IntoIterator<Item = Document<'a>>) -> Self {
        let documents: Vec<_> = documents.into_iter().collect();
        let phrases = acronyms::find_phrases(documents.iter().map(|document| document.name));
        let mut builder = SegmentBuilder::default();
        for document in documents {
            builder.add_document(document);
        }
        builder.finish(phrases)
    }

    /// Gives the tags of the document at `position`.
    pub fn tags(&self, position: usize) -> &[String] {
        &self.entries[position].tags
    }

    /// Gives the part of `postings` that is about `term`.
    pub(super) fn posting_range(&self, term: Term) -> Range<usize> {
        match self.posting_ranges.get(&term) {
            Some(range) => range.start as usize..range.end as usize,
            None => 0..0,
        }
    }

    /// Gives the slot for the vectors of `language`'s model.
    ///
    /// It is empty until all tools are embedded, and may hold the vectors of an earlier model.
    pub fn vectors(&self, language: Language) -> &ArcSwapOption<SegmentVectors> {
        &self.vectors[language as usize]
    }
}

/// A segment while its documents are being added.
#[derive(Default)]
struct SegmentBuilder {
    entries: Vec<Entry>,
    postings: HashMap<Term, Vec<Posting>>,
    /// The term of each word seen, so that it is stemmed only once. A stop word has none.
    terms: HashMap<Arc<str>, Option<Term>>,
}

impl SegmentBuilder {
    fn add_document(&mut self, document: Document<'_>) {
        let position = self.entries.len() as u32;
        let server_and_tags = format!("{} {}", document.server, document.tags.join(" "));
        let parameters = document.parameters.join(" ");
        let fields: [&str; FIELDS] = [
            document.name,
            &server_and_tags,
            document.description,
            &parameters,
            document.details,
        ];

        let mut field_lengths = [0u16; FIELDS];
        let mut name_terms = Vec::new();
        for (field, content) in fields.into_iter().enumerate() {
            let content = analysis::normalize(text::head(content, INDEXED_CHARS));
            analysis::for_each_word(&content, |word| {
                let Some(term) = self.term_of(word) else {
                    return;
                };
                self.count_occurrence(term, position, field);
                field_lengths[field] = field_lengths[field].saturating_add(1);
                if field == NAME_FIELD {
                    name_terms.push(term);
                }
            });
        }
        let entry = Entry::new(document, field_lengths, name_terms);
        self.entries.push(entry);
    }

    fn term_of(&mut self, word: &str) -> Option<Term> {
        if let Some(&term) = self.terms.get(word) {
            return term;
        }
        let term = analysis::stemmed_term(word);
        self.terms.insert(word.into(), term);
        term
    }

    fn count_occurrence(&mut self, term: Term, position: u32, field: usize) {
        let postings = self.postings.entry(term).or_default();
        if let Some(last) = postings.last_mut()
            && last.position == position
        {
            last.counts[field] = last.counts[field].saturating_add(1);
        } else {
            let mut counts = [0; FIELDS];
            counts[field] = 1;
            postings.push(Posting { position, counts });
        }
    }

    fn finish(self, phrases: Vec<Phrase>) -> Segment {
        let mut postings = Vec::new();
        let mut posting_ranges = HashMap::new();
        for (term, term_postings) in self.postings {
            let start = postings.len() as u32;
            postings.extend(term_postings);
            posting_ranges.insert(term, start..postings.len() as u32);
        }
        postings.shrink_to_fit();

        let mut words = Vec::new();
        for (text, term) in self.terms {
            if let Some(term) = term {
                words.push(IndexedWord {
                    letter_mask: letter_mask(&text),
                    text,
                    term,
                });
            }
        }

        Segment {
            entries: self.entries,
            postings,
            posting_ranges,
            words,
            phrases,
            vectors: Default::default(),
        }
    }
}
