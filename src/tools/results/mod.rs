//! Cuts results that are too long for a context or filters them, and serves the rest in pages.

mod filter;
mod outline;
pub mod shape;
mod store;

use std::ops::Range;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::base::{Json, object, offload, text};
use crate::catalog::BuiltInTool;
use crate::platform::Spawner;
use crate::session::Failure;
use crate::wire::{self, Payload, text_block, text_in};
pub use filter::Filter;
use filter::{FilterError, Filters};
use store::{ResultStore, WholeResult};

const NO_MATCH: &str = "No line matches";

/// The arguments of `router::read_result`.
#[derive(Deserialize)]
pub struct ReadRequest {
    handle: String,
    #[serde(default)]
    offset: usize,
    #[serde(flatten)]
    filter: Filter,
}

pub struct Results {
    store: ResultStore,
    filters: Filters,
}

/// Takes at most `limit` characters, up to the end of a line unless that wastes half the page.
fn page(text: &str, limit: usize) -> &str {
    let head = text::head(text, limit);
    match head.rfind('\n') {
        Some(end) if head.len() < text.len() && end >= head.len() / 2 => &head[..=end],
        _ => head,
    }
}

/// Writes the note that ends a page, and tells the model how to read on.
fn note(handle: &str, shown: Range<usize>, total: usize, outline: Option<&str>) -> Value {
    let Range { start, end } = shown;
    let tool = BuiltInTool::ReadResult.id();
    let arguments = json!({ "handle": handle, "offset": end });
    let outline = outline.map(|it| format!("{it}\n")).unwrap_or_default();
    text_block(format!(
        "[Result cut: characters {start} to {end} of {total}. {outline}Add a `pattern` or a \
         `result_jq` to filter, or read on, by running {tool} with {arguments}]"
    ))
}

fn is_json(text: &str) -> bool {
    serde_json::from_str::<&RawValue>(text).is_ok()
}

/// Turns links into text, which can be paged, if they alone are longer than `limit`.
fn spell_out_excess_links(blocks: &mut [Value], limit: usize) {
    let is_link = |block: &Value| block["type"] == "resource_link";
    let links = blocks.iter().filter(|block| is_link(block));
    let chars: usize = links.map(|link| link.to_string().chars().count()).sum();
    if chars > limit {
        for block in blocks.iter_mut().filter(|block| is_link(block)) {
            *block = text_block(block.to_string());
        }
    }
}

/// The blocks of a result.
#[derive(Default)]
struct Content {
    /// That of all blocks, as one.
    text: String,
    /// Where the longest block stands in it.
    longest: Range<usize>,
    /// The blocks that have no text.
    others: Vec<Value>,
}

fn take_content(result: &mut Payload) -> Content {
    let mut whole: Option<String> = None;
    let mut content = Content::default();
    for mut block in result.items_mut("content").iter_mut().map(Value::take) {
        let start = whole.as_ref().map_or(0, |it| it.len() + 1);
        if let Some(text) = text_in(&block).filter(|it| it.len() > content.longest.len()) {
            content.longest = start..start + text.len();
        }
        match (text_in(&block), &mut whole) {
            (None, _) => content.others.push(block),
            (Some(text), Some(whole)) => whole.extend(["\n", text]),
            // The first is moved and not copied, since it is usually all there is.
            (Some(text), None) if block["type"] != "text" => whole = Some(text.to_owned()),
            (Some(_), None) => whole = String::deserialize(block["text"].take()).ok(),
        }
    }
    content.text = whole.unwrap_or_default();
    content
}

impl Content {
    /// Joins the text and the structured content. Returns that, and the blocks that have no text.
    fn join(self, mut structured: Option<String>) -> (WholeResult, Vec<Value>) {
        // Some servers repeat their images in the structure.
        let encoded = self
            .others
            .iter()
            .filter_map(|it| it["data"].as_str().or(it["resource"]["blob"].as_str()));
        for data in encoded.filter(|it| !it.is_empty()) {
            structured = structured.map(|it| it.replace(&format!("\"{data}\""), r#""(attached)""#));
        }
        let has_several = self.longest.len() < self.text.len();
        let mut whole = join(self.text, structured);
        // A status line may stand beside the JSON. Several JSON blocks stay a stream of values.
        let is_stream = |text| {
            serde_json::Deserializer::from_str(text)
                .into_iter::<IgnoredAny>()
                .all(|it| it.is_ok())
        };
        if has_several && !is_stream(whole.json()) && is_json(&whole.text[self.longest.clone()]) {
            whole.json = self.longest;
        }
        (whole, self.others)
    }
}

/// Whether a result's text says all that its structured content does, given as compact JSON.
///
/// Servers are asked to repeat the content as text, and many wrap their text as its one field.
pub fn repeats(text: &str, structured: &str) -> bool {
    let wraps_text = || {
        let fields: indexmap::IndexMap<String, String> = serde_json::from_str(structured).ok()?;
        Some(fields.len() == 1 && fields[0] == text)
    };
    let has_equal_tree = || {
        let tree = |json: &str| serde_json::from_str::<Value>(json).ok();
        text.len().max(structured.len()) < 1 << 20 && tree(text) == tree(structured)
    };
    text == structured
        || (is_json(text) && (wire::compact(text) == structured || has_equal_tree()))
        || wraps_text() == Some(true)
}

/// Joins a result's text and its structured content, unless the text repeats that.
fn join(mut text: String, structured: Option<String>) -> WholeResult {
    let mut json = 0..text.len();
    match structured {
        Some(structured) if text.is_empty() => {
            json = 0..structured.len();
            text = structured;
        }
        Some(structured) if !repeats(&text, &structured) => {
            if !is_json(&text) {
                json = text.len() + 1..text.len() + 1 + structured.len();
            }
            text.extend(["\n", &structured]);
        }
        Some(_) | None => {}
    }
    WholeResult { text, json }
}

impl Results {
    pub fn new(spawner: Spawner) -> Self {
        Self {
            store: ResultStore::default(),
            filters: Filters::new(spawner),
        }
    }

    /// Returns a result as it is if it fits in `limit` characters, and otherwise its first page.
    pub fn cut(&self, mut result: Payload, limit: usize) -> Payload {
        spell_out_excess_links(result.items_mut("content"), limit);
        let oversized_structure = result
            .json_of("structuredContent")
            .filter(|text| text::head(text, limit).len() < text.len());
        if oversized_structure.is_none() && result.text_chars() <= limit {
            return result;
        }

        if oversized_structure.is_some() {
            result.remove("structuredContent");
        }
        let (whole, others) = take_content(&mut result).join(oversized_structure);
        let mut content = self.first_page(whole, limit);
        content.splice(1..1, others);
        result.insert("content", content);
        result
    }

    /// Returns the first page of a text and, if there is more, a note that says what and where.
    fn first_page(&self, whole: WholeResult, limit: usize) -> Vec<Value> {
        let shown = page(&whole.text, limit);
        let mut content = vec![text_block(shown)];
        if shown.len() < whole.text.len() {
            let range = 0..shown.chars().count();
            let total = whole.text.chars().count();
            let outline = outline::describe(&whole.text, whole.json());
            let handle = self.store.keep(Arc::new(whole));
            content.push(note(&handle, range, total, Some(&outline)));
        }
        content
    }

    /// Narrows a tool's result down. The whole is kept, so that the tool need not run again.
    pub async fn filter(&self, mut result: Payload, filter: &Filter, limit: usize) -> Payload {
        spell_out_excess_links(result.items_mut("content"), 0);
        let (whole, others) = take_content(&mut result).join(result.json_of("structuredContent"));
        let whole = Arc::new(whole);
        result.remove("structuredContent");
        let handle = self.store.keep(Arc::clone(&whole));

        let total = whole.text.chars().count();
        let tool = BuiltInTool::ReadResult.id();
        let arguments = json!({ "handle": handle });
        let mut content = match self.narrow(&whole, filter, &handle, 0, limit).await {
            Ok(content) if !content.is_empty() => content,
            outcome => {
                let problem = outcome.map_or_else(|it| it.to_string(), |_| NO_MATCH.to_owned());
                let outline = outline::describe(&whole.text, whole.json());
                vec![text_block(format!(
                    "[{problem}. The tool has run, and its result has {total} characters. \
                     {outline}\nRead or filter it by running {tool} with {arguments}]"
                ))]
            }
        };
        content.splice(1..1, others);
        result.insert("content", content);
        result
    }

    /// Applies a filter to the stored result `handle`. Returns no block if no line matches.
    async fn narrow(
        &self,
        whole: &WholeResult,
        filter: &Filter,
        handle: &str,
        offset: usize,
        limit: usize,
    ) -> Result<Vec<Value>, FilterError> {
        let text = self.filters.jq(whole, filter.jq.as_deref()).await?;
        let start = text::head(&text, offset).len();
        let Some(pattern) = &filter.grep else {
            return Ok(self.first_page(join(text[start..].to_owned(), None), limit));
        };
        let matches = self.filters.grep(&text, pattern, start, limit).await?;
        if matches.lines.is_empty() {
            return Ok(Vec::new());
        }
        let mut content = vec![text_block(matches.lines)];
        if let Some(offset) = matches.next_offset {
            let tool = BuiltInTool::ReadResult.id();
            let mut arguments = json!({ "handle": handle, "offset": offset, "pattern": pattern });
            if let Some(jq) = &filter.jq {
                arguments["result_jq"] = jq.as_str().into();
            }
            content.push(text_block(format!(
                "[More matches: run {tool} with {arguments}]"
            )));
        }
        Ok(content)
    }

    /// Reads a page of a stored result, or what a filter leaves of it.
    pub async fn read(&self, request: ReadRequest, limit: usize) -> Result<Json, Failure> {
        let ReadRequest {
            handle,
            offset,
            filter,
        } = request;
        let whole = self.store.get(&handle).ok_or_else(|| {
            Failure::invalid("That handle is unknown or has expired. Run the tool again.")
        })?;
        offload::if_large(whole.text.len()).await;
        let filter = filter.without_blanks();
        // A note's offset is in the whole result, and often comes along with a first jq filter.
        let offset = if filter.jq.is_some() && filter.grep.is_none() {
            0
        } else {
            offset
        };
        let total = whole.text.chars().count();
        if offset > total && filter.jq.is_none() {
            return Err(Failure::invalid(format!(
                "The offset {offset} is past the end, which is {total}."
            )));
        }
        if !filter.is_empty() {
            return match self.narrow(&whole, &filter, &handle, offset, limit).await {
                Ok(content) if !content.is_empty() => Ok(object! { "content": content }),
                Ok(_) if offset == 0 => Ok(wire::text_result(format!("{NO_MATCH}."))),
                Ok(_) => Ok(wire::text_result(
                    "No line after that offset matches. Without one, all are searched.",
                )),
                Err(error @ FilterError::Grep(_)) => Err(Failure::invalid(error)),
                Err(error) => {
                    let outline = outline::describe(&whole.text, whole.json());
                    Err(Failure::invalid(format!("{error}. {outline}")))
                }
            };
        }
        let start = text::head(&whole.text, offset).len();
        let shown = page(&whole.text[start..], limit);
        let end = offset + shown.chars().count();
        let mut content = vec![text_block(shown)];
        if end < total {
            content.push(note(&handle, offset..end, total, None));
        }
        Ok(object! { "content": content })
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    fn next_request(result: &Json) -> Option<ReadRequest> {
        let note = result["content"].get(1)?["text"].as_str()?;
        serde_json::from_str(note[note.rfind("{\"handle")?..].strip_suffix(']')?).ok()
    }

    #[tokio::test]
    async fn pages_put_together_are_the_whole_text() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..50 {
            let whole: String = (0..rng.usize(100..400))
                .map(|_| ['a', '\n', '汉', '🦀', ' '][rng.usize(..5)])
                .collect();
            let results = Results::new(Spawner::new(Path::new("unused")));
            let limit = rng.usize(1..90);
            let result = object! {
                "content": [text_block(&whole)],
                "structuredContent": { "result": whole },
            };
            let mut result = results.cut(result.into(), limit).into_tree();
            let mut read = String::new();
            loop {
                let piece = text_in(&result["content"][0]).unwrap();
                assert!(
                    piece.chars().count() <= limit && !result.contains_key("structuredContent")
                );
                read += piece;
                let Some(request) = next_request(&result) else {
                    break;
                };
                result = results.read(request, limit).await.unwrap();
            }
            assert_eq!(read, whole);
        }
    }

    #[test]
    fn text_repeats_a_structure_in_any_layout() {
        let structured = r#"{"a":[1,2],"b":"中"}"#;
        assert!(repeats(
            "{\n \"a\": [1, 2],\n \"b\": \"\\u4e2d\"\n}",
            structured
        ));
        assert!(repeats(r#"{"b":"中","a":[1,2]}"#, structured));
        assert!(!repeats(r#"{"a":[1,2]}"#, structured));
        assert!(!repeats("2 rows", structured));
    }

    #[test]
    fn json_is_found_beside_a_status_line() {
        let mut result =
            object! { "content": [text_block("Done."), text_block(r#"{"rows":2}"#)] }.into();
        assert_eq!(
            take_content(&mut result).join(None).0.json(),
            r#"{"rows":2}"#
        );
    }

    #[test]
    fn an_image_that_the_structure_repeats_does_not_become_text() {
        let blocks = json!([{ "type": "image", "data": "A".repeat(500) }]);
        let result = object! { "content": blocks, "structuredContent": { "result": blocks } };
        let results = Results::new(Spawner::new(Path::new("unused")));
        let cut = results.cut(result.into(), 100).into_tree();
        let rest = text_block(r#"{"result":[{"type":"image","data":"(attached)"}]}"#);
        assert_eq!(cut["content"], json!([rest, blocks[0]]));
    }
}
