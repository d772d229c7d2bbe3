//! Cuts results that are too long for a context, and serves the rest in pages.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::failure::Failure;
use super::own_tools::BuiltInTool;
use super::result_store::ResultStore;
use crate::base::{Json, limits, object, offload, text};
use crate::platform::Spawner;
use crate::wire::{self, Payload, text_block};
use crate::worker::{Job, Matches, Report, Worker};

/// The arguments of `router::read_result`.
#[derive(Deserialize)]
pub struct ReadRequest {
    handle: String,
    #[serde(default)]
    offset: usize,
    pattern: Option<String>,
}

pub struct Results {
    store: ResultStore,
    spawner: Spawner,
    /// One permit for each filter that may run.
    filter_turns: Semaphore,
}

fn text_in(block: &Value) -> Option<&str> {
    match block["type"].as_str() {
        Some("text") => block["text"].as_str(),
        Some("resource") => block["resource"]["text"].as_str(),
        _ => None,
    }
}

/// Counts the characters of a result's text.
pub fn size(result: &Payload) -> usize {
    let chars = |block: &Value| text_in(block).map_or(0, |text| text.chars().count());
    result.items("content").map(|block| chars(&block)).sum()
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
fn note(handle: &str, from: usize, to: usize, total: usize) -> Value {
    let tool = BuiltInTool::ReadResult.id();
    let arguments = json!({ "handle": handle, "offset": to });
    text_block(format!(
        "[Result cut: characters {from} to {to} of {total}. Add a `pattern` to filter, or read \
         on, by running {tool} with {arguments}]"
    ))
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

/// Takes the blocks out of a result. Returns their text as one, and the blocks that have none.
fn take_content(result: &mut Payload) -> (String, Vec<Value>) {
    let mut whole: Option<String> = None;
    let mut others = Vec::new();
    for mut block in result.items_mut("content").iter_mut().map(Value::take) {
        match (text_in(&block), &mut whole) {
            (None, _) => others.push(block),
            (Some(text), Some(whole)) => whole.extend(["\n", text]),
            // The first is moved and not copied, since it is usually all there is.
            (Some(text), None) if block["type"] != "text" => whole = Some(text.to_owned()),
            (Some(_), None) => whole = String::deserialize(block["text"].take()).ok(),
        }
    }
    (whole.unwrap_or_default(), others)
}

/// Whether a result's text says all that its structured content does, given as compact JSON.
///
/// Servers are asked to repeat the content as text, and many wrap their text as its one field.
pub fn repeats(text: &str, structured: &str) -> bool {
    let is_json = || serde_json::from_str::<&RawValue>(text).is_ok();
    let wraps_text = || {
        let fields: indexmap::IndexMap<String, String> = serde_json::from_str(structured).ok()?;
        Some(fields.len() == 1 && fields[0] == text)
    };
    let has_equal_tree = || {
        let tree = |json: &str| serde_json::from_str::<Value>(json).ok();
        text.len().max(structured.len()) < 1 << 20 && tree(text) == tree(structured)
    };
    text == structured
        || (is_json() && (wire::compact(text) == structured || has_equal_tree()))
        || wraps_text() == Some(true)
}

/// Adds structured content to a result's text, unless that repeats it.
fn with_structure(mut whole: String, structured: String) -> String {
    if whole.is_empty() {
        return structured;
    }
    if !repeats(&whole, &structured) {
        whole.extend(["\n", &structured]);
    }
    whole
}

impl Results {
    pub(super) fn new(spawner: Spawner) -> Self {
        Self {
            store: ResultStore::default(),
            spawner,
            filter_turns: Semaphore::new(limits::CONCURRENT_FILTERS),
        }
    }

    /// Returns a result as it is if it fits in `limit` characters, and otherwise its first page.
    pub fn cut(&self, mut result: Payload, limit: usize) -> Payload {
        spell_out_excess_links(result.items_mut("content"), limit);
        let oversized_structure = result
            .json_of("structuredContent")
            .filter(|text| text::head(text, limit).len() < text.len());
        if oversized_structure.is_none() && size(&result) <= limit {
            return result;
        }

        let (mut whole, others) = take_content(&mut result);
        if let Some(structured) = oversized_structure {
            result.remove("structuredContent");
            whole = with_structure(whole, structured);
        }
        let shown = page(&whole, limit);
        let mut content = vec![text_block(shown)];
        content.extend(others);
        if shown.len() < whole.len() {
            let shown_chars = shown.chars().count();
            let total = whole.chars().count();
            let handle = self.store.keep(Arc::new(whole));
            content.push(note(&handle, 0, shown_chars, total));
        }
        result.insert("content", content);
        result
    }

    /// Reads a page of a stored result, or those of its lines that match a pattern.
    pub async fn read(&self, request: ReadRequest, limit: usize) -> Result<Json, Failure> {
        let ReadRequest {
            handle,
            offset,
            pattern,
        } = request;
        let whole = self.store.get(&handle).ok_or_else(|| {
            Failure::invalid("That handle is unknown or has expired. Run the tool again.")
        })?;
        offload::if_large(whole.len()).await;
        let total = whole.chars().count();
        if offset > total {
            return Err(Failure::Invalid(format!(
                "The offset {offset} is past the end, which is {total}."
            )));
        }
        let start = text::head(&whole, offset).len();
        if let Some(pattern) = pattern.filter(|pattern| !pattern.is_empty()) {
            let matches = self.grep(&whole, &pattern, start, limit).await;
            let matches =
                matches.map_err(|why| Failure::Invalid(format!("`pattern` failed: {why}")))?;
            return Ok(page_of_matches(matches, &handle, &pattern, offset));
        }
        let shown = page(&whole[start..], limit);
        let end = offset + shown.chars().count();
        let mut content = vec![text_block(shown)];
        if end < total {
            content.push(note(&handle, offset, end, total));
        }
        Ok(object! { "content": content })
    }

    /// Finds matching lines in a worker, since a costly pattern cannot be interrupted.
    async fn grep(
        &self,
        whole: &str,
        pattern: &str,
        start: usize,
        limit: usize,
    ) -> Result<Matches, String> {
        let job = Job::Grep {
            pattern: pattern.to_owned(),
            start,
            limit,
        };
        let _turn = self.filter_turns.acquire().await;
        let report = async {
            Worker::start(&self.spawner, job, whole)
                .await?
                .report()
                .await
        };
        match report.await.map_err(|error| error.to_string())? {
            Report::Matches(matches) => Ok(matches),
            Report::Failed(reason) => Err(reason),
            Report::Call(_) | Report::Text(_) => Err("its process gave no matches".to_owned()),
        }
    }
}

/// Writes the reply for the lines that match `pattern` from `offset` on.
fn page_of_matches(matches: Matches, handle: &str, pattern: &str, offset: usize) -> Json {
    if matches.lines.is_empty() {
        return wire::text_result(if offset == 0 {
            "No line matches."
        } else {
            "No line after that offset matches. Without one, all are searched."
        });
    }
    let mut content = vec![text_block(matches.lines)];
    if let Some(offset) = matches.next_offset {
        let tool = BuiltInTool::ReadResult.id();
        let arguments = json!({ "handle": handle, "offset": offset, "pattern": pattern });
        content.push(text_block(format!(
            "[More matches: run {tool} with {arguments}]"
        )));
    }
    object! { "content": content }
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
}
